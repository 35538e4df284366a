// Takes about 120 s.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { applyObjects, exampleObjects, readyPodOf, sidecarMetric } from '../support/app-examples.ts';
import { eventually, programImage, run, sharedCluster, tools } from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';
import { CACHE_DIR, ROOT, RUN_DIR } from '../support/settings.ts';
import { standInFor } from '../support/stand-in-images.ts';

const TIMEOUT = 500_000;

/** Its hook answers 200 and loads the new certificate, but keeps the roots that it started with. */
const FORGETFUL_APP = `
const read = (name) => require('fs').readFileSync('/var/run/podtls/' + name);
const ca = read('ca.crt');
const files = () => ({ ca, cert: read('tls-combined.pem'), key: read('tls-combined.pem') });
const server = require('https').createServer({ ...files(), requestCert: true }, (_, response) => response.end()).listen(8443);
require('http').createServer((_, response) => { server.setSecureContext(files()); response.end(); }).listen(8081, '127.0.0.1');`;

async function startNginx({ name, ns }, annotations = {}, directives = '') {
  const objects = await exampleObjects(ns, 'nginx');
  const { data } = objects.find(({ kind }) => kind === 'ConfigMap');
  data['nginx.conf'] = data['nginx.conf'].replace('ssl_protocols', `${directives} ssl_protocols`);
  const { metadata } = objects.find(({ kind }) => kind === 'Deployment').spec.template;
  Object.assign(metadata.annotations, { 'podtls.io/class': name, ...annotations });
  await applyObjects(ns, objects);
  return readyPodOf(ns, 'nginx');
}

async function goClientImage() {
  const [go] = await tools('go');
  const program = join(RUN_DIR, 'go-client');
  await run([go, 'build', '-o', program, 'e2e/judges/client.go'], {
    env: { CGO_ENABLED: '0', GOCACHE: join(CACHE_DIR, 'go-cache') },
  });
  return programImage({ name: 'go-client', programs: [program] });
}

test.concurrent('a Go client and a Java client that load their roots once hold a rotation until they restart', {
  timeout: TIMEOUT,
}, async () => {
  const cluster = await sharedCluster();
  const [goImage, javaImage] = await Promise.all(
    [goClientImage(), standInFor('eclipse-temurin')].map((each) => cluster.load(each)),
  );
  const managed = await managedClass(cluster, 'clients', '45s');
  const { name, ns, ca, rotate, behind, pastEarliestSwitch } = managed;
  const url = `https://${(await startNginx(managed)).ip}:8443/`;

  // Each client runs until the file /tmp/stop appears, and then the kubelet restarts its container.
  const untilStopped = (command) => ['sh', '-c', `${command} & until [ -e /tmp/stop ]; do sleep 1; done`];
  const annotations = { 'podtls.io/class': name, 'podtls.io/trust-only': 'true' };
  const store = '-Djavax.net.ssl.trustStore=/var/run/podtls/truststore.p12 -Djavax.net.ssl.trustStorePassword=changeit';
  await Promise.all([
    ns.startPod({ name: 'go', image: goImage, annotations, command: untilStopped(`go-client ${url}`) }),
    ns.startPod({
      name: 'java',
      image: javaImage,
      annotations: { ...annotations, 'podtls.io/format': 'pkcs12' },
      command: untilStopped(`echo "$SOURCE" >/tmp/Client.java; java ${store} /tmp/Client.java ${url}`),
      container: { env: [{ name: 'SOURCE', value: readFileSync(join(ROOT, 'e2e/judges/Client.java'), 'utf8') }] },
    }),
  ]);
  const issuersSeenBy = async (pod) => new Set((await ns.logs(pod)).match(/^verified .*/gm)).size;
  const restart = async (pod) => {
    expect(await ns.logs(pod)).not.toContain('failed');
    await ns.exec(pod, ['touch', '/tmp/stop']);
    await eventually(async () => (await ns.get('Pod', pod)).status.containerStatuses[0].restartCount === 1);
  };
  for (const pod of ['go', 'java']) await eventually(async () => (await issuersSeenBy(pod)) === 1);

  await rotate();
  await pastEarliestSwitch();
  await eventually(async () => expect(await behind()).toEqual(['go NotReloaded', 'java NotReloaded']));
  await restart('java');
  await eventually(async () => expect(await behind()).toEqual(['go NotReloaded']));
  expect((await ca()).stage).toBe('Waiting');
  await restart('go');
  await eventually(async () => expect(await ca()).toMatchObject({ podsBehind: 0, roots: [{ role: 'retired' }, {}] }));

  const roots = (await ns.trust(`class.${name}.crt`)).match(/-----BEGIN[^-]+-----[^-]+-----END[^-]+-----/g);
  const newRoot = new X509Certificate(roots[1]).subject.slice('CN='.length);
  for (const pod of ['go', 'java']) {
    await eventually(async () => expect(await ns.logs(pod)).toContain(`verified ${newRoot}`));
    expect(await ns.logs(pod)).not.toContain('failed');
    expect((await ns.events(pod)).map(({ reason }) => reason)).not.toContain('TrustStale');
  }
});

test.concurrent('the trust check finds out a hook that ignores ca.crt, takes nginx as no proof, and --force goes on', {
  timeout: TIMEOUT,
}, async () => {
  const managed = await managedClass(await sharedCluster(), 'probed', '45s');
  const { name, ns, ca, podtls, rotate, behind, pastEarliestSwitch } = managed;
  const verifying = 'ssl_client_certificate /var/run/podtls/ca.crt; ssl_verify_client on;';
  const annotations = { 'podtls.io/class': name, 'podtls.io/verify-port': '8443' };
  const [nginx, { status }] = await Promise.all([
    // With "none" its reload is no evidence, so only the trust check could speak for it.
    startNginx(managed, { 'podtls.io/on-trust-change': 'none' }, verifying),
    ns.startPod({
      name: 'forgetful',
      command: ['node', '-e', FORGETFUL_APP],
      annotations: { ...annotations, 'podtls.io/reload': 'http://127.0.0.1:8081/' },
    }),
    ns.startPod({ name: 'silent', annotations: { ...annotations, 'podtls.io/on-trust-change': 'watched' } }),
  ]);
  const served = async (pod) =>
    JSON.parse((await podtls('explain', pod, '-n', name, '-o', 'json')).stdout).credentials[0].served;
  await eventually(async () => expect(await served('forgetful')).toBe('current'));
  expect(await served('silent')).toBe('unknown');
  expect(await sidecarMetric(ns, (await ns.podIPs('silent'))[0], 'podtls_served_certificate_stale')).toBeNaN();

  await rotate();
  await pastEarliestSwitch();
  await eventually(async () => expect(await behind()).toEqual(['forgetful Rejected', `${nginx.name} NotReloaded`]));
  expect((await ca()).stage).toBe('Waiting');
  expect(await sidecarMetric(ns, status.podIP, 'podtls_reloads_total', 'success')).toBeGreaterThan(0);
  expect(await sidecarMetric(ns, status.podIP, 'podtls_trust_probe', 'rejected')).toBe(1);
  expect(await sidecarMetric(ns, nginx.ip, 'podtls_trust_probe', 'unknown')).toBe(1);

  expect((await rotate('--force')).stdout).toMatch(/waits for no pod.*forgetful/s);
  await eventually(async () => expect(await ca()).toMatchObject({ podsBehind: 2, roots: [{ role: 'retired' }, {}] }));
  // The pod's verdict is written after the class's status.
  await eventually(async () =>
    expect(await podtls('explain', 'forgetful', '-n', name)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('connections fail with'),
    }),
  );
});
