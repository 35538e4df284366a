// Takes about 110 s.
/** Apps that only seem to have taken a new root must hold up the rotation, and one that has taken it must not. */
import { X509Certificate } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { ISSUER_PORT } from '../../shared/contract/names.ts';
import { sidecarMetric } from '../support/app-examples.ts';
import { busyboxImage, container, defer, eventually, handshake, sharedCluster } from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';
import { standInFor } from '../support/stand-in-images.ts';

// Each test waits for a lifetime to pass, so they all do that together.
vi.setConfig({ maxConcurrency: 10, testTimeout: 600_000 });

const FILES = '/var/run/podtls';
const LIFETIME = '60s';
const UNTIL_STOPPED = ['sh', '-c', 'until [ -e /tmp/stop ]; do sleep 1; done; exit 1'];

const MOSQUITTO = `listener 8883
cafile ${FILES}/ca.crt
certfile ${FILES}/tls.crt
keyfile ${FILES}/tls.key
require_certificate true`;

const nginxConfig = (directives) => `daemon off; events {}
http { access_log off; server {
  listen 8443 ssl; ssl_certificate ${FILES}/tls.crt; ssl_certificate_key ${FILES}/tls.key; ${directives}
  return 200;
} }`;

/** A server, and a hook that answers 200 once it has run `onReload`. */
const nodeServer = (onReload) => `
const read = (name) => fs.readFileSync('${FILES}/' + name);
const files = (pair = read('tls-combined.pem')) => ({ key: pair, cert: pair, ca: read('ca.crt') });
const server = https.createServer(files(), (_, response) => response.end()).listen(8443);
http.createServer((_, response) => { ${onReload}; response.end(); }).listen(8081, '127.0.0.1');`;
const HOOK = { 'podtls.io/reload': 'http://127.0.0.1:8081/', 'podtls.io/verify-port': '8443' };

/** It verifies itself with the roots of NODE_EXTRA_CA_CERTS, which Node reads once. */
const CALLS_ITSELF = `
setInterval(() => https.get({ host: process.env.POD_IP, port: 8443, agent: false }, (reply) => console.log(reply.resume().statusCode))
  .on('error', (error) => console.log(error.code)), 2000);`;

const withConfig = (config, command) => ['sh', '-c', `echo "$0" >/tmp/config; exec ${command} /tmp/config`, config];

async function setUp(prefix) {
  const managed = await managedClass(await sharedCluster(), prefix, LIFETIME);
  const { name, ns, ca, podtls, behind, roles } = managed;
  const explain = (pod) => podtls('explain', pod, '-n', name);
  const start = async (pod, annotations, options = {}) => {
    await ns.createPod({ name: pod, annotations: { 'podtls.io/class': name, ...annotations }, ...options });
    // All of this file's pods start at once.
    return ns.ready(pod, { timeout: 240_000, interval: 1000 });
  };
  const expectBehind = async (...entries) => {
    await eventually(async () => expect(await behind()).toEqual(entries));
    for (const entry of entries) {
      const stdout = expect.stringMatching(/App trusts +not known to trust the newest root/);
      expect(await explain(entry.split(' ')[0])).toMatchObject({ code: 1, stdout });
    }
  };
  return {
    ...managed,
    explain,
    start,
    expectBehind,
    async rotateUntilDue() {
      await managed.rotate();
      await managed.pastEarliestSwitch();
    },
    async expectHeldBy(...entries) {
      await expectBehind(...entries);
      expect([(await ca()).stage, await roles()]).toEqual(['Waiting', ['signing', 'next']]);
    },
    switched: () => eventually(async () => expect(await roles()).toEqual(['retired', 'signing'])),
    /** Makes a pod that holds up nothing, and gives what a client needs from its present files. */
    async startClient() {
      const command = ['httpd', '-f', '-p', '8080', '-h', FILES];
      const { status } = await start('client', { 'podtls.io/on-trust-change': 'watched' }, { command });
      return async () => ({
        identity: (await ns.cluster.network.request(`http://${status.podIP}:8080/tls-combined.pem`)).text,
        ca: await ns.trust(`class.${name}.crt`),
      });
    },
  };
}

/** Ends an app that runs UNTIL_STOPPED, and waits until it runs again. */
async function crash(ns, pod) {
  const app = async () => (await ns.get('Pod', pod)).status.containerStatuses[0];
  const before = (await app()).restartCount;
  // The container may end before this command has.
  await ns.cluster.attempt(['kubectl', 'exec', '-n', ns.name, pod, '-c', 'app', '--', 'touch', '/tmp/stop']);
  await eventually(async () => expect(await app()).toMatchObject({ restartCount: before + 1, started: true }));
}

/** Drops what one pod sends to the issuer, until the test ends. */
async function cutOff(ns, pod) {
  const table = `table inet ${ns.name}`;
  const rules = (await ns.podIPs(pod)).map(
    (ip) => `${ip.includes(':') ? 'ip6' : 'ip'} saddr ${ip} tcp dport ${ISSUER_PORT} drop;`,
  );
  const input = `${table} {\nchain cut { type filter hook forward priority -10; ${rules.join(' ')} }\n}\n`;
  await ns.cluster.exec(['nft', '-f', '-'], { input });
  defer(() => ns.cluster.exec(['nft', `delete ${table}`]));
}

test.concurrent('Mosquitto on SIGHUP, with no verify-port, holds a rotation that would lock its clients out', async () => {
  const { ns, start, startClient, explain, rotate, rotateUntilDue, expectHeldBy } = await setUp('mosquitto');
  const image = await ns.cluster.load(standInFor('eclipse-mosquitto'));
  const command = withConfig(MOSQUITTO, 'mosquitto -c');
  const [client, { status }] = await Promise.all([
    startClient(),
    start('broker', { 'podtls.io/reload': 'signal:HUP:mosquitto' }, { image, command }),
  ]);
  // Only in TLS 1.2 does the handshake itself fail for a client that the server rejects.
  const connect = async () =>
    handshake(ns.cluster, { host: status.podIP, port: 8883, args: ['-tls1_2'], ...(await client()) });
  const first = await eventually(connect);

  await rotateUntilDue();
  await expectHeldBy('broker NotReloaded');
  expect((await explain('broker')).stdout).toContain('it has not read ca.crt again');
  expect((await connect()).serialNumber).not.toBe(first.serialNumber);

  await rotate('--force');
  await eventually(() => expect(connect()).rejects.toThrow('unknown ca'), { interval: 2000 });
});

test.concurrent('nginx on SIGHUP, with no preset and nothing stated, is seen to take the new root', async () => {
  const { ns, start, startClient, explain, rotateUntilDue, switched } = await setUp('nginx');
  const image = await ns.cluster.load(standInFor('nginx'));
  const startNginx = (pod, directives) =>
    start(
      pod,
      { 'podtls.io/reload': 'signal:HUP:nginx' },
      { image, command: withConfig(nginxConfig(directives), 'nginx -e stderr -c') },
    );
  const [client, { status }] = await Promise.all([
    startClient(),
    startNginx('mutual', `ssl_client_certificate ${FILES}/ca.crt; ssl_verify_client on;`),
    startNginx('one-way', ''),
  ]);

  await rotateUntilDue();
  await switched();
  for (const pod of ['mutual', 'one-way'])
    expect((await explain(pod)).stdout).toMatch(/App trusts +the newest root \(seen\)/);

  const underNewRoot = await eventually(
    async () => {
      const { identity, ca } = await client();
      const newRoot = new X509Certificate(ca.slice(ca.lastIndexOf('-----BEGIN')));
      expect(new X509Certificate(identity).verify(newRoot.publicKey)).toBe(true);
      return { ca, key: identity, cert: identity };
    },
    { interval: 1000 },
  );
  expect((await ns.cluster.network.request(`https://${status.podIP}:8443/`, underNewRoot)).status).toBe(200);
});

test.concurrent('a hook that works is no evidence for system-trust, and no call fails', async () => {
  const { ns, start, explain, rotateUntilDue, expectHeldBy } = await setUp('system-trust');
  const command = ['node', '-e', nodeServer('server.setSecureContext(files())') + CALLS_ITSELF];
  const env = [{ name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } }];
  await start('caller', { ...HOOK, 'podtls.io/system-trust': 'true' }, { command, container: { env } });
  await eventually(async () => expect(await ns.logs('caller')).toContain('200'));

  await rotateUntilDue();
  await expectHeldBy('caller NotReloaded');
  expect((await explain('caller')).stdout).toContain('it has not read system-ca.crt again');
  expect(new Set((await ns.logs('caller')).trim().split('\n'))).toEqual(new Set(['200']));
});

test.concurrent('a hook that answers 200 is no evidence while the port stays stale, even if it reads the files', async () => {
  const { ns, start, rotateUntilDue, expectHeldBy } = await setUp('stale-port');
  const pods = await Promise.all([
    start('idle', HOOK, { command: ['node', '-e', nodeServer('')] }),
    start('reads', HOOK, { command: ['node', '-e', nodeServer('files()')] }),
  ]);
  const metric = ({ status }, ...series) => sidecarMetric(ns, status.podIP, ...series);
  for (const pod of pods) await eventually(async () => (await metric(pod, 'podtls_served_certificate_stale')) >= 0);

  await rotateUntilDue();
  await expectHeldBy('idle NotReloaded', 'reads NotReloaded');
  for (const pod of pods) expect(await metric(pod, 'podtls_reloads_total', 'success')).toBeGreaterThan(0);
});

test.concurrent('a restart of the app is no evidence for the copy that an init container made', async () => {
  const { ns, start, rotateUntilDue, expectHeldBy, switched } = await setUp('init-copy');
  const image = await ns.cluster.load(busyboxImage());
  const volumeMounts = [{ name: 'trust', mountPath: '/trust' }];
  const command = ['sh', '-c', `cat ${FILES}/ca.crt >/trust/all.pem`];
  const spec = {
    initContainers: [container({ name: 'copy', image, command, volumeMounts })],
    volumes: [{ name: 'trust', emptyDir: {} }],
  };
  await start(
    'copy',
    { 'podtls.io/trust-only': 'true' },
    { command: UNTIL_STOPPED, container: { volumeMounts }, spec },
  );

  await rotateUntilDue();
  await crash(ns, 'copy');
  await expectHeldBy('copy NotReloaded');
  expect((await ns.readFile('copy', '/trust/all.pem')).match(/BEGIN/g)).toHaveLength(1);

  await ns.delete('Pod', 'copy');
  await switched();
});

test.concurrent.for([
  { what: 'with mode: once', annotations: { 'podtls.io/mode': 'once' }, reason: 'WrittenOnce' },
  { what: 'that is cut off from the issuer', isCutOff: true, reason: 'NotReported' },
])('a pod $what holds a rotation through crashes of its app', async ({ annotations, isCutOff, reason }) => {
  const { ns, start, explain, rotateUntilDue, expectHeldBy, switched } = await setUp('crash');
  await start('crashes', annotations, { command: UNTIL_STOPPED });
  await eventually(async () => expect((await explain('crashes')).stdout).toContain('the newest root (seen)'), {
    interval: 3000,
  });
  if (isCutOff) await cutOff(ns, 'crashes');

  await rotateUntilDue();
  // After the second crash, the kubelet leaves the app down for 10 s.
  await crash(ns, 'crashes');
  await crash(ns, 'crashes');
  await expectHeldBy(`crashes ${reason}`);

  await ns.delete('Pod', 'crashes');
  await switched();
});

test.concurrent('a pod with mode: once is named as behind when its CA has been made anew, and a later one is not', async () => {
  const { ns, start, ca, explain, rotate, expectBehind } = await setUp('anew');
  const startOnce = async (pod) => {
    await start(pod, { 'podtls.io/mode': 'once' });
    await eventually(async () => expect((await explain(pod)).stdout).toContain('the newest root (seen)'), {
      interval: 3000,
    });
  };
  await startOnce('earlier');
  const [lost] = (await ca()).roots;

  expect(await rotate('--distrust', 'all')).toMatchObject({ code: 0 });
  await eventually(async () => expect((await ca()).roots).toEqual([expect.not.objectContaining({ id: lost.id })]));
  await startOnce('later');
  await expectBehind('earlier WrittenOnce');
  await eventually(async () =>
    expect((await ns.events('earlier')).map(({ reason }) => reason)).toContain('TrustStale'),
  );
});
