// Takes about 50 s.
/** Presets on images that set their own USER, drop root, or have another stop signal, as public ones do. */
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test, vi } from 'vitest';
import { PASSWORD, sidecarMetric } from '../support/app-examples.ts';
import { postgresImage } from '../support/database-images.ts';
import { eventually, type Namespace, programImage, sharedCluster, tools } from '../support/index.ts';
import { javaImage } from '../support/java-images.ts';
import { restartsOf } from '../support/namespace.ts';
import { standInFor } from '../support/stand-in-images.ts';
import { healthOf } from '../support/verdict.ts';
import { nginxImage } from '../support/web-server-images.ts';

vi.setConfig({ maxConcurrency: 8 });

const SLOWLY = { timeout: 200_000, interval: 1000 };
const FILES = '/var/run/podtls';
let ns: Namespace;

beforeAll(async () => {
  ns = await (await sharedCluster()).namespace({ prefix: 'stock', podSecurity: 'baseline' });
});

/** A pod that leaves its user, its capabilities and its entrypoint to the image. */
async function create(name, image, args, annotations, { container = {}, ...spec } = {}) {
  const prefixed = Object.entries({ lifetime: '30s', ...annotations }).map(([key, value]) => [
    `podtls.io/${key}`,
    value,
  ]);
  await ns.createPod({
    name,
    image: await ns.cluster.load(image),
    annotations: Object.fromEntries(prefixed),
    container: { command: undefined, securityContext: undefined, args, ...container },
    spec: { securityContext: undefined, ...spec },
  });
}

const problemOf = (name, reason) =>
  eventually(async () => {
    const health = healthOf(await ns.get('Pod', name));
    expect(health).toMatchObject({ status: 'False', reason });
    return health.message;
  }, SLOWLY);

async function expectReloaded(name: string, times = 1) {
  const [ip] = await ns.podIPs(name);
  await eventually(async () => {
    expect(await sidecarMetric(ns, ip, 'podtls_reloads_total', 'success')).toBeGreaterThanOrEqual(times);
    expect(await sidecarMetric(ns, ip, 'podtls_served_certificate_stale')).toBe(0);
    expect(healthOf(await ns.get('Pod', name)).status).toBe('True');
  }, SLOWLY);
  expect(new Set(restartsOf(await ns.get('Pod', name)))).toEqual(new Set([0]));
  await ns.delete('Pod', name);
}

test.concurrent('MariaDB with a random root password says what the reload lacks, and then uses it', async () => {
  const tls = [`--ssl-cert=${FILES}/tls.crt`, `--ssl-key=${FILES}/tls.key`, `--ssl-ca=${FILES}/ca.crt`];
  await create(
    'mariadb',
    standInFor('mariadb'),
    ['mariadbd', ...tls],
    { app: 'mariadb' },
    {
      securityContext: { fsGroup: 5 },
      container: {
        env: [{ name: 'MARIADB_RANDOM_ROOT_PASSWORD', value: 'yes' }],
        volumeMounts: [{ name: 'data', mountPath: '/var/lib/mysql' }],
      },
      volumes: [{ name: 'data', emptyDir: {} }],
    },
  );
  const message = await eventually(
    async () => /need .*RELOAD.*/s.exec(await problemOf('mariadb', 'ReloadFailed'))[0],
    SLOWLY,
  );
  await ns.exec('mariadb', ['mariadb', '-u', 'root', '-e', /GRANT RELOAD .*?'.*?'/.exec(message)[0]]);
  await expectReloaded('mariadb');
});

test.concurrent('Redis drops root and its fsGroup, and has its password in a file', async () => {
  await ns.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'redis' },
    stringData: { password: PASSWORD },
  });
  const start = `exec redis-server --port 0 --tls-port 6379 --dir /tmp --requirepass "$(cat "$REDIS_PASSWORD_FILE")" \
    --tls-cert-file ${FILES}/tls.crt --tls-key-file ${FILES}/tls.key --tls-ca-cert-file ${FILES}/ca.crt`;
  await create(
    'redis',
    standInFor('redis'),
    ['sh', '-c', start],
    { app: 'redis' },
    {
      securityContext: { fsGroup: 5 },
      container: {
        env: [{ name: 'REDIS_PASSWORD_FILE', value: '/secrets/password' }],
        volumeMounts: [{ name: 'password', mountPath: '/secrets' }],
      },
      volumes: [{ name: 'password', secret: { secretName: 'redis' } }],
    },
  );
  await ns.ready('redis', SLOWLY);
  await eventually(async () =>
    expect(await ns.readFile('redis', '/proc/1/status')).toMatch(/^Uid:\t999\t.*^Groups:\s*$/ms),
  );
  await expectReloaded('redis');
});

test.concurrent("mongosh reloads MongoDB as its root user, with the password in Bitnami's variable", async () => {
  const args = ['mongod', '--auth', '--bind_ip_all', '--dbpath=/tmp', '--wiredTigerCacheSizeGB=0.25'];
  const tls = [
    '--tlsMode=preferTLS',
    `--tlsCertificateKeyFile=${FILES}/tls-combined.pem`,
    `--tlsCAFile=${FILES}/ca.crt`,
  ];
  const container = { env: [{ name: 'MONGODB_ROOT_PASSWORD', value: PASSWORD }] };
  await create('mongodb', standInFor('mongo'), [...args, ...tls], { app: 'mongodb', lifetime: '60s' }, { container });
  const addRoot = `db.createUser({ user: "root", pwd: "${PASSWORD}", roles: ["root"] })`;
  await eventually(() => ns.exec('mongodb', ['mongo', 'admin', '--eval', addRoot]), SLOWLY);
  await expectReloaded('mongodb');
});

test.concurrent("nginx in an image whose user is not the preset's starts, and the condition names the fix", async () => {
  const config = `daemon off; events {} http { access_log off;
    server { listen 8443 ssl; ssl_certificate ${FILES}/tls.crt; ssl_certificate_key ${FILES}/tls.key; } }`;
  const args = ['sh', '-c', `echo '${config}' >/tmp/nginx.conf; exec nginx -e stderr -c /tmp/nginx.conf`];
  const annotations = { app: 'nginx', 'verify-port': '8443' };
  await create('nginx', nginxImage('101'), args, annotations);
  await create('fixed', nginxImage('101'), args, { ...annotations, 'run-as-user': '101' });
  await eventually(async () =>
    expect(await problemOf('nginx', 'ReloadFailed')).toContain('set podtls.io/run-as-user to "101"'),
  );
  expect(restartsOf(await ns.get('Pod', 'nginx'))).toEqual([0, 0]);
  await ns.delete('Pod', 'nginx');
  await expectReloaded('fixed');
});

test.concurrent("the reload container keeps none of a command's children, and stops at the image's signal", async () => {
  const image = programImage({ name: 'stops-at-quit', config: { StopSignal: 'SIGQUIT' } });
  const app = ['sh', '-c', 'trap exit QUIT; sleep 86400 & wait'];
  const annotations = { lifetime: '10s', reload: 'exec:sleep 7001 & setsid sleep 7002 & sleep 0.2' };
  // Longer than the test waits.
  await create('stops', image, app, annotations, { terminationGracePeriodSeconds: 600 });
  const [ip] = await ns.podIPs('stops');
  await eventually(async () => (await sidecarMetric(ns, ip, 'podtls_reloads_total', 'success')) >= 3, SLOWLY);
  // The child that left the command's group lasts until the next command, which also reaps those that have ended.
  await eventually(async () => {
    const processes = await ns.exec('stops', ['ps', '-o', 'stat,args'], { container: 'podtls-reload' });
    expect(processes.match(/sleep 700\d$/gm)).toEqual(['sleep 7002']);
    expect(processes.match(/^Z/gm)?.length ?? 0).toBeLessThanOrEqual(2);
  });
  await ns.kubectl('delete', 'pod', 'stops', '--timeout=90s');
});

const POSTGRES = [
  'sh',
  '-ec',
  `initdb -N -D /tmp/db >/dev/null; echo 'hostssl all all all trust clientcert=verify-ca' >/tmp/db/pg_hba.conf
  exec postgres -D /tmp/db -k /tmp -h '*' -c ssl=on -c ssl_cert_file=${FILES}/tls.crt -c ssl_key_file=${FILES}/tls.key -c ssl_ca_file=${FILES}/ca.crt`,
];

test.concurrent("PostgreSQL in an image whose user is not the preset's cannot start, and the condition names the fix", async () => {
  await create('alpine', postgresImage(70), POSTGRES, { app: 'postgresql', lifetime: '1h' });
  expect(await problemOf('alpine', 'KeyUserAssumed')).toMatch(/only user 999 .* podtls.io\/run-as-user/);
  await eventually(async () => expect(await ns.logs('alpine')).toContain('private key file'));
  await ns.delete('Pod', 'alpine');
});

test.concurrent('PostgreSQL drops root and reloads, and its JDBC driver finds the key only by the alias it knows', async () => {
  const [driver] = await tools('/usr/share/java/postgresql.jar');
  await create('postgres', postgresImage(), POSTGRES, { app: 'postgresql' }, { securityContext: { fsGroup: 5 } });
  await ns.startPod({
    name: 'jdbc',
    image: await ns.cluster.load(javaImage({ name: 'jdbc', paths: [driver] })),
    annotations: {
      'podtls.io/format': 'pem,pkcs12',
      'podtls.io/pkcs12-alias': 'user',
      'usual.podtls.io/format': 'pkcs12',
    },
  });
  await eventually(async () => expect(await ns.logs('postgres')).toContain('ready to accept'), SLOWLY);
  const [ip] = await ns.podIPs('postgres');
  const url = `jdbc:postgresql://${ip}/postgres?user=postgres&sslmode=verify-full&sslrootcert=${FILES}/ca.crt&sslpassword=changeit`;
  const urls = [FILES, `${FILES}-usual`].map((folder) => `${url}&sslkey=${folder}/keystore.p12`);
  const script = `cat >/tmp/Jdbc.java; java -cp ${driver} /tmp/Jdbc.java "$@"`;
  const input = readFileSync('e2e/judges/Jdbc.java', 'utf8');
  expect(await ns.exec('jdbc', ['sh', '-c', script, 'jdbc', ...urls], { input })).toMatch(
    /^connected\n.*requires a valid client certificate/,
  );
  await expectReloaded('postgres');
});
