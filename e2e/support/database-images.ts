/** Stand-ins for the public images of etcd, MariaDB, MongoDB, PgBouncer, PostgreSQL and Redis. */
import { dirname, join } from 'node:path';
import type { Image } from './image-cache.ts';
import { droppingRoot, programImage } from './images.ts';
import { homeOf, tools } from './run.ts';

export function etcdImage(): Promise<Image> {
  return programImage({ name: 'etcd', debianStable: true, programs: ['/usr/bin/etcd', '/usr/bin/etcdctl'] });
}

/**
 * What the tests need of the stock image's script: a new database, a password for root unless that is to be random,
 * the account of the health check, and the SQL files.
 */
const MARIADB_START = `small='--datadir=/var/lib/mysql --innodb-log-file-size=8M --innodb-buffer-pool-size=16M'
mariadb-install-db --basedir=/usr --force --skip-name-resolve --skip-test-db --auth-root-authentication-method=socket $small
random() { head -c 16 /dev/urandom | md5sum | head -c 32; }
[ -z "$MARIADB_RANDOM_ROOT_PASSWORD" ] || MARIADB_ROOT_PASSWORD=$(random)
echo "CREATE USER root@'%' IDENTIFIED BY '$MARIADB_ROOT_PASSWORD';" > /tmp/init.sql
echo "GRANT ALL ON *.* TO root@'%';" >> /tmp/init.sql
check=$(random)
echo "GRANT \${MARIADB_HEALTHCHECK_GRANTS:-USAGE} ON *.* TO healthcheck@'127.0.0.1' IDENTIFIED BY '$check';" >> /tmp/init.sql
(umask 077; printf '[mariadb-client]\\nuser=healthcheck\\npassword=%s\\n' "$check" > /var/lib/mysql/.my-healthcheck.cnf)
[ ! -d /docker-entrypoint-initdb.d ] || cat /docker-entrypoint-initdb.d/*.sql >> /tmp/init.sql
exec "$@" $small --skip-name-resolve --init-file=/tmp/init.sql`;

export function mariadbImage(): Promise<Image> {
  const spec = {
    name: 'mariadb',
    debianStable: true,
    programs: ['/usr/sbin/mariadbd', '/usr/bin/mariadb', '/usr/bin/mariadb-install-db'],
    paths: ['/usr/share/mariadb', '/usr/bin/my_print_defaults', '/usr/bin/resolveip'],
    writable: ['/run/mysqld'],
  };
  return programImage(droppingRoot('mysql', 999, spec, MARIADB_START));
}

/** The reload runs in mongosh, as it does in the stock image. The tests' own clients use `mongo`, which starts far sooner. */
export async function mongoImage(): Promise<Image> {
  const [mongosh = ''] = await tools('mongosh');
  const spec = {
    name: 'mongo',
    programs: ['mongod', 'mongo'],
    paths: [dirname(dirname(mongosh))],
    node: 24,
    files: { '/usr/local/bin/mongosh': `#!/bin/sh\nexec node ${mongosh} "$@"\n` },
    env: { HOME: '/data/db' },
  };
  return programImage(droppingRoot('mongodb', 999, spec));
}

export function pgbouncerImage(): Promise<Image> {
  return programImage({
    name: 'pgbouncer',
    debianStable: true,
    programs: ['/usr/sbin/pgbouncer'],
    writable: ['/etc/pgbouncer'],
    users: { postgres: 70 },
    config: { User: 'postgres' },
  });
}

/** The user is 70 in the Alpine variant. */
export async function postgresImage(user = 999): Promise<Image> {
  const home = await homeOf('upstream-postgres');
  const spec = {
    name: 'postgres',
    programs: ['postgres', 'initdb', 'psql'].map((name) => join(home, 'bin', name)),
    paths: ['lib/plpgsql.so', 'lib/dict_snowball.so', 'share'].map((path) => join(home, path)),
    config: { StopSignal: 'SIGINT' },
  };
  return programImage(droppingRoot('postgres', user, spec));
}

export async function redisImage(): Promise<Image> {
  const home = await homeOf('upstream-redis');
  const programs = ['redis-server', 'redis-cli'].map((name) => join(home, 'bin', name));
  return programImage(droppingRoot('redis', 999, { name: 'redis', programs }));
}
