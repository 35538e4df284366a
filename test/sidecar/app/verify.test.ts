import { createServer as createTcpServer } from 'node:net';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { EVENTS } from '../../../kube/resources.ts';
import { ROUTES } from '../../../shared/contract/protocol.ts';
import { servedCertificate } from '../../../sidecar/app/handshake.ts';
import { eventually, startRig } from '../../support/rig.ts';
import { hurriedClock, LOCAL_IPS, listen, metric, newRoot, reissue } from './app.ts';

const STALE = 'podtls_served_certificate_stale';

/** A pod whose app has fallen behind, and has been reported. */
async function startStale(cleanUp, options = {}) {
  const rig = await startRig({}, cleanUp);
  const server = createServer({ requestCert: true }, (socket) => socket.on('error', () => {}).resume());
  const port = await listen(server, cleanUp);
  const sidecar = { podIPs: LOCAL_IPS, clock: hurriedClock() };
  const pod = await rig.startPod({ podIPs: LOCAL_IPS, annotations: { 'verify-port': `${port}` }, sidecar });
  const reload = () =>
    server.setSecureContext({
      cert: pod.read('tls.crt'),
      key: pod.read('tls.key'),
      ca: pod.read('ca.crt'),
      ...options,
    });
  reload();
  await reissue(rig, pod, 'a');
  const reported = (reason, type, step = 0) =>
    eventually(() => {
      sidecar.clock.offset += step;
      expect(rig.events()).toMatchObject([{ reason, type, message: expect.stringContaining(`port ${port}`) }]);
    });
  await reported('ServedCertificateStale', 'Warning', 1000);
  return { rig, pod, sidecar, server, reload, reported };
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
  const { pod, sidecar, reload, reported } = await startStale(t.onTestFinished);
  await pod.stopSidecar();
  pod.startSidecar(sidecar);
  expect(await metric(pod, STALE)).toBe(1);
  reload();
  await reported('ServedCertificateCurrent', 'Normal');
});

test.concurrent('the Event comes back after the API server has dropped it', async (t) => {
  const { rig, reported } = await startStale(t.onTestFinished);
  await rig.cluster.delete(EVENTS, rig.events()[0].metadata);
  await reported('ServedCertificateStale', 'Warning', 60_000);
});

test.concurrent('a port that stays silent is reported, and cleared once the app answers', async (t) => {
  const { pod, reload, reported, server } = await startStale(t.onTestFinished);
  const hangUp = (socket) => socket.destroy();
  const [serve] = server.listeners('connection');
  server.off('connection', serve).on('connection', hangUp);
  await reported('VerifyPortSilent', 'Warning', 10_000);
  reload();
  server.off('connection', hangUp).on('connection', serve);
  await reported('ServedCertificateCurrent', 'Normal');
  expect(await metric(pod, STALE)).toBe(0);
});

test.concurrent('the Event follows the last report, whichever replica hears it', async (t) => {
  const one = await startRig({}, t.onTestFinished);
  const two = await startRig({ cluster: one.cluster }, t.onTestFinished);
  const pod = await one.startPod();
  for (const [index, replica] of [one, two, one].entries())
    await replica.call(ROUTES.served, pod, { credential: 'default', port: 8443, stale: index !== 1 });
  expect(one.events()).toMatchObject([{ reason: 'ServedCertificateStale' }]);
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
