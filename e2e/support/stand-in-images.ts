/** This machine's builds of the programs whose public images the examples name. */
import { readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Image } from './image-cache.ts';
import { type ImageSpec, nodeImage, programImage } from './images.ts';
import { tools } from './run.ts';
import { goImage, httpdImage, jettySpec, nodeExporterImage, tomcatSpec } from './web-server-images.ts';

const JARS = '/usr/share/java';

/** As in the stock images, which start as root and give it up together with all groups. */
const dropRoot = (user: string): string =>
  `[ "$(id -u)" != 0 ] || exec /usr/bin/setpriv --reuid ${user} --regid ${user} --clear-groups "$0" "$@"`;

/**
 * What the tests need of the stock image's script: a new database, a password for root unless that is to be random,
 * the account of the health check, and the SQL files.
 */
const MARIADB_ENTRYPOINT = `#!/bin/sh -e
${dropRoot('mysql')}
small='--datadir=/var/lib/mysql --innodb-log-file-size=8M --innodb-buffer-pool-size=16M'
mariadb-install-db --basedir=/usr --force --skip-name-resolve --skip-test-db --auth-root-authentication-method=socket $small
random() { head -c 16 /dev/urandom | md5sum | head -c 32; }
[ -z "$MARIADB_RANDOM_ROOT_PASSWORD" ] || MARIADB_ROOT_PASSWORD=$(random)
echo "CREATE USER root@'%' IDENTIFIED BY '$MARIADB_ROOT_PASSWORD';" > /tmp/init.sql
echo "GRANT ALL ON *.* TO root@'%';" >> /tmp/init.sql
check=$(random)
echo "GRANT \${MARIADB_HEALTHCHECK_GRANTS:-USAGE} ON *.* TO healthcheck@'127.0.0.1' IDENTIFIED BY '$check';" >> /tmp/init.sql
(umask 077; printf '[mariadb-client]\\nuser=healthcheck\\npassword=%s\\n' "$check" > /var/lib/mysql/.my-healthcheck.cnf)
[ ! -d /docker-entrypoint-initdb.d ] || cat /docker-entrypoint-initdb.d/*.sql >> /tmp/init.sql
exec "$@" $small --skip-name-resolve --init-file=/tmp/init.sql
`;

/** `User` is for a variant, such as the unprivileged image. */
export function nginxImage(User?: string): Promise<Image> {
  const config = { User, StopSignal: 'SIGQUIT' };
  return programImage({ name: 'nginx', programs: ['nginx'], writable: ['/run', '/var/lib/nginx'], config });
}

/** The user is 70 in the Alpine variant. */
export async function postgresImage(user = 999): Promise<Image> {
  const home = await homeOf('postgres');
  const modules = ['plpgsql.so', 'dict_snowball.so'].map((name) => join(home, 'lib', name));
  return programImage({
    name: 'postgres',
    programs: [...['postgres', 'initdb', 'psql'].map((name) => join(home, 'bin', name)), '/usr/bin/setpriv'],
    paths: [...modules, home.replace('/lib/', '/share/'), '/usr/share/zoneinfo/UTC'],
    files: { '/usr/local/bin/docker-entrypoint.sh': `#!/bin/sh\n${dropRoot('postgres')}\nexec "$@"\n` },
    users: { postgres: user },
    config: { Entrypoint: ['docker-entrypoint.sh'], StopSignal: 'SIGINT' },
  });
}

/** By the repository of the public image that each one stands in for. */
const IMAGES: Record<string, () => Promise<Image>> = {
  node: () => nodeImage(),
  nginx: () => nginxImage(),
  'curlimages/curl': () => programImage({ name: 'curl', programs: ['curl'] }),
  'alpine/openssl': () => programImage({ name: 'openssl', programs: ['openssl'] }),
  // Debian builds Prometheus without Kubernetes discovery.
  'prom/prometheus': () => programImage({ name: 'prometheus', programs: ['upstream-prometheus'] }),
  postgres: () => postgresImage(),
  'eclipse-temurin': () => javaImage({ name: 'java' }),
  'quay.io/coreos/etcd': () => programImage({ name: 'etcd', programs: ['etcd', 'etcdctl'] }),
  tomcat: async () => javaImage(await tomcatSpec()),
  jetty: async () => javaImage(await jettySpec()),
  golang: goImage,
  httpd: httpdImage,
  // It starts as root, and Mosquitto itself changes to the user of its name.
  'eclipse-mosquitto': () =>
    programImage({
      name: 'eclipse-mosquitto',
      programs: ['mosquitto', 'mosquitto_pub'],
      users: { mosquitto: 1883 },
      config: { Cmd: ['mosquitto', '-c', '/mosquitto/config/mosquitto.conf'] },
    }),
  nats: () =>
    programImage({ name: 'nats', programs: ['nats-server'], shell: false, config: { Entrypoint: ['nats-server'] } }),
  'edoburu/pgbouncer': () =>
    programImage({
      name: 'pgbouncer',
      programs: ['pgbouncer'],
      writable: ['/etc/pgbouncer'],
      users: { postgres: 70 },
      config: { User: 'postgres' },
    }),
  'prom/node-exporter': nodeExporterImage,
  haproxy: () =>
    programImage({ name: 'haproxy', programs: ['haproxy'], config: { User: '99', StopSignal: 'SIGUSR1' } }),
  redis: () =>
    programImage({
      name: 'redis',
      programs: ['redis-server', 'redis-cli', '/usr/bin/setpriv'],
      files: { '/usr/local/bin/docker-entrypoint.sh': `#!/bin/sh\n${dropRoot('redis')}\nexec "$@"\n` },
      users: { redis: 999 },
      config: { Entrypoint: ['docker-entrypoint.sh'] },
    }),
  mongo: () => programImage({ name: 'mongo', programs: ['mongod', 'mongo'] }),
  async mariadb() {
    await tools('mariadbd', 'mariadb');
    return programImage({
      name: 'mariadb',
      programs: ['mariadbd', 'mariadb', 'mariadb-install-db', '/usr/bin/setpriv'],
      paths: ['/usr/share/mysql', '/usr/bin/my_print_defaults', '/usr/bin/resolveip'],
      files: { '/usr/local/bin/docker-entrypoint.sh': MARIADB_ENTRYPOINT },
      writable: ['/run/mysqld'],
      users: { mysql: 999 },
      config: { Entrypoint: ['docker-entrypoint.sh'] },
    });
  },
  async rabbitmq() {
    await tools('rabbitmq-server');
    // One scheduler that does not spin, and a cache period that suits certificates of a minute.
    const small = '+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -ssl ssl_pem_cache_clean 3000';
    return programImage({
      name: 'rabbitmq',
      paths: ['/usr/lib/erlang', '/usr/lib/rabbitmq'],
      writable: ['/var/log/rabbitmq', '/var/lib/rabbitmq'],
      env: {
        PATH: '/usr/lib/rabbitmq/bin:/usr/lib/erlang/bin:/usr/bin',
        HOME: '/var/lib/rabbitmq',
        LANG: 'C.UTF-8',
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: small,
      },
    });
  },
  async zookeeper() {
    await tools('/usr/share/zookeeper/bin/zkServer.sh');
    const jars = readdirSync(JARS)
      .filter((name) =>
        /^(zookeeper|netty-|slf4j-(api|simple)|metrics-core|snappy-java|commons-(cli|io))\D*\.jar$/.test(name),
      )
      .map((name) => join(JARS, name));
    // Debian's script of this name is tied to its own folders.
    const start = `#!/bin/sh\nexec java -Xmx96m -cp ${jars.join(':')} org.apache.zookeeper.server.quorum.QuorumPeerMain "$2"\n`;
    return javaImage({ name: 'zookeeper', paths: jars, files: { '/usr/local/bin/zkServer.sh': start } });
  },
};

/** An image with this machine's JDK, and whatever `spec` adds. */
export async function javaImage({ paths = [], ...spec }: ImageSpec): Promise<Image> {
  const home = await homeOf('java');
  // Halves the processor time of a JVM that lives for seconds.
  const env = { JAVA_TOOL_OPTIONS: '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC', ...spec.env };
  return programImage({ ...spec, programs: ['java'], paths: [join(home, 'lib'), join(home, 'conf'), ...paths], env });
}

async function homeOf(program: string): Promise<string> {
  const [path = ''] = await tools(program);
  return dirname(dirname(realpathSync(path)));
}

export function standInFor(image: string): Promise<Image> {
  const build = IMAGES[image.replace(/:.*/, '')];
  if (!build) throw new Error(`no local image stands in for ${image}`);
  return build();
}
