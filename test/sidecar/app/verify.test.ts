import { createServer as createTcpServer } from 'node:net';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { ROUTES } from '../../../shared/contract/protocol.ts';
import { servedCertificate } from '../../../sidecar/app/handshake.ts';
import { startRig } from '../../support/rig.ts';
import { startClass } from '../../support/running-pods.ts';
import { LOCAL_IPS, listen, metric, newRoot, reissue, startHook } from './app.ts';

const STALE = 'podtls_served_certificate_stale';
const tlsServer = (options = {}) => createServer(options, (socket) => socket.on('error', () => {}).resume());
const withPort = (containerPort, name) => ({
  spec: { containers: [{ name: 'app', image: 'app', ports: [{ containerPort, name }] }] },
});
const filesOf = (pod) => ({ cert: pod.read('tls.crt'), key: pod.read('tls.key'), ca: pod.read('ca.crt') });

/** A pod whose app has fallen behind, and has been reported. */
async function startStale(cleanUp, options = {}) {
  const world = await startClass(cleanUp);
  const server = tlsServer({ requestCert: true });
  const port = await listen(server, cleanUp);
  const pod = await world.startPod('web', { 'verify-port': `${port}` });
  const reload = () => server.setSecureContext({ ...filesOf(pod), ...options });
  reload();
  await reissue(world.rig, pod, 'a');
  const reported = (reason, type, maxMs = 45_000) =>
    world.soon(() => expect(world.rig.events()).toMatchObject([{ reason, type }]), maxMs);
  await reported('ServedCertificateStale', 'Warning');
  expect(world.health()).toMatchObject({ status: 'False', message: expect.stringContaining(`port ${port}`) });
  return { world, pod, server, reload, reported };
}

const stranger = await newRoot('stranger');
test.concurrent.for([
  ['TLSv1.2', 'accepts', {}],
  ['TLSv1.2', 'rejects', { ca: stranger }],
  ['TLSv1.3', 'accepts', {}],
  ['TLSv1.3', 'rejects', { ca: stranger }],
])('a %s app that %s our client certificate is reported, then cleared', async ([version, , trust], t) => {
  const options = { minVersion: version, maxVersion: version, ...trust };
  const { pod, reload, reported } = await startStale(t.onTestFinished, options);
  expect(await metric(pod, STALE)).toBe(1);
  reload();
  await reported('ServedCertificateCurrent', 'Normal');
  expect(await metric(pod, STALE)).toBe(0);
});

test.concurrent('a report is cleared by a sidecar that restarted since', async (t) => {
  const { world, pod, reload, reported } = await startStale(t.onTestFinished);
  await pod.stopSidecar();
  pod.startSidecar({ podIPs: LOCAL_IPS, clock: world.clock });
  expect(await metric(pod, STALE)).toBe(1);
  reload();
  await reported('ServedCertificateCurrent', 'Normal');
});

test.concurrent('a port that stays silent is reported, and cleared once the app answers', async (t) => {
  const world = await startClass(t.onTestFinished);
  const server = tlsServer();
  const port = await listen(server, t.onTestFinished);
  const pod = await world.startPod('web', { 'verify-port': `${port}`, reload: 'none' });
  await world.renew(pod, 66_000);
  world.clock.advance(120_000);
  await world.soon(() => expect(world.health()).toMatchObject({ status: 'Unknown', reason: 'VerifyPortSilent' }));
  server.setSecureContext(filesOf(pod));
  await world.soon(() => expect(world.reasons()).toEqual(['ServedCertificateCurrent']));
  expect(await metric(pod, STALE)).toBe(0);
});

test.concurrent('a port named https is checked with no annotation, and its handshake overrules a second reader', async (t) => {
  const world = await startClass(t.onTestFinished);
  const server = tlsServer();
  const hook = await startHook(t.onTestFinished, () => pod.read('tls.key'));
  const pod = await world.startPod(
    'web',
    { reload: hook.url },
    withPort(await listen(server, t.onTestFinished), 'https'),
  );
  server.setSecureContext(filesOf(pod));
  await world.renew(pod, 66_000);
  await world.soon(() => expect(world.health().reason).toBe('ServedCertificateStale'));
});

test.concurrent('an app that takes its certificate in the last second of its grace is never stale', async (t) => {
  const world = await startClass(t.onTestFinished);
  const server = tlsServer();
  const pod = await world.startPod('web', {}, withPort(await listen(server, t.onTestFinished), 'https'));
  server.setSecureContext(filesOf(pod));
  const isCurrent = () => expect(world.record().report.holds.serial).toBe(pod.certificate().serialNumber);
  await world.soon(isCurrent);
  const loadsAt = world.clock.now() + 66_000 + 59_000;
  server.prependListener('connection', () => world.clock.now() >= loadsAt && server.setSecureContext(filesOf(pod)));
  await world.renew(pod, 66_000);
  const gauges = new Set();
  await world.soon(async () => {
    gauges.add(await metric(pod, STALE));
    isCurrent();
  }, 100_000);
  expect(gauges).not.toContain(1);
});

test.concurrent("a port that serves someone else's certificate is never stale", async (t) => {
  const world = await startClass(t.onTestFinished);
  const server = tlsServer(filesOf(await world.startPod('other')));
  let handshakes = 0;
  server.on('connection', () => handshakes++);
  const pod = await world.startPod('web', {}, withPort(await listen(server, t.onTestFinished), 'https'));
  await world.renew(pod, 66_000);
  world.clock.advance(120_000);
  await world.soon(() => expect(world.record().report.certificate.serial).toBe(pod.certificate().serialNumber));
  await world.soon(() => expect(handshakes).toBe(2));
  expect([world.health().status, world.record().report.holds]).toEqual(['True', undefined]);
});

test.concurrent('after one answer that is not TLS, the port is left alone, and that is said once', async (t) => {
  const world = await startClass(t.onTestFinished);
  let connections = 0;
  const server = createTcpServer((socket) =>
    socket.on('error', () => {}).end('HTTP/1.1 400 Bad Request\r\n\r\n', () => connections++),
  );
  const pod = await world.startPod('web', {}, withPort(await listen(server, t.onTestFinished), 'tls'));
  await world.renew(pod, 66_000);
  await world.soon(() => expect(world.record().report.certificate.serial).toBe(pod.certificate().serialNumber));
  expect([connections, world.health().status, world.reasons()]).toEqual([1, 'True', ['VerifyPortSilent']]);
});

test.concurrent('the verdict on a pod of 0.2.0 follows its last report, whichever replica hears it', async (t) => {
  const one = await startRig({}, t.onTestFinished);
  const two = await startRig({ cluster: one.cluster }, t.onTestFinished);
  const pod = await one.createPod();
  await pod.reportIPs(LOCAL_IPS);
  for (const [index, replica] of [one, two, one].entries()) {
    const stale = index !== 1;
    await replica.call(ROUTES.served, pod, { credential: 'default', port: 8443, stale });
    const reason = stale ? 'ServedCertificateStale' : 'ServedCertificateCurrent';
    await replica.clock.advanceUntil(() => expect(one.events()).toMatchObject([{ reason }]));
  }
});

test.concurrent.for([
  ['tls', 'says nothing', () => {}, /no answer to a TLS handshake in 3s/],
  ['tls', 'speaks HTTP', (socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'), /wrong version number/],
  ['postgres', 'has TLS off', (socket) => socket.write('N'), /PostgreSQL has TLS turned off/],
])('a %s port that %s gives its own reason', async ([protocol, , answer, reason], t) => {
  const server = createTcpServer((socket) => socket.on('error', () => {}).once('data', () => answer(socket)));
  const port = await listen(server, t.onTestFinished);
  await expect(servedCertificate(['127.0.0.2', ...LOCAL_IPS], { port, protocol }, {})).rejects.toThrow(reason);
});
