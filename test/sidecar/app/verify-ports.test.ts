import { createServer as createTcpServer } from 'node:net';
import { createSecureContext, createServer, TLSSocket } from 'node:tls';
import { expect, test } from 'vitest';
import { systemClock } from '../../../shared/process/clock.ts';
import { servedCertificate } from '../../../sidecar/app/handshake.ts';
import { eventually, startRig } from '../../support/rig.ts';
import { hurriedClock, LOCAL_IPS, listen, metric, reissue, startHook } from './app.ts';

const STALE = 'podtls_served_certificate_stale';
const filesOf = (pod) => ({ cert: pod.read('tls.crt'), key: pod.read('tls.key') });
const mysqlPacket = (body) => Buffer.concat([Buffer.from([body.length, 0, 0, 0]), Buffer.from(body, 'latin1')]);
const greeting = (capabilities) => mysqlPacket(`\n10.11.0-MariaDB\0\x01\0\0\0saltsalt\0${capabilities}`);

async function startTwoPorts(cleanUp, annotations = {}) {
  const rig = await startRig({}, cleanUp);
  const servers = [0, 1].map(() => createServer((socket) => socket.on('error', () => {}).resume()));
  const ports = await Promise.all(servers.map((server) => listen(server, cleanUp)));
  const clock = hurriedClock();
  const pod = await rig.startPod({
    podIPs: LOCAL_IPS,
    annotations: { 'verify-port': ports.join(', '), ...annotations },
    sidecar: { clock },
  });
  const reload = (index) => servers[index].setSecureContext(filesOf(pod));
  reload(0);
  reload(1);
  await eventually(async () => expect(await metric(pod, STALE)).toBe(0));
  await reissue(rig, pod, 'a');
  return { rig, pod, clock, servers, ports, reload };
}

test.concurrent('one stale port of two is named, and keeps the metric up until it catches up', async (t) => {
  const { rig, pod, clock, ports, reload } = await startTwoPorts(t.onTestFinished);
  reload(0);
  const stale = () => rig.events().filter(({ reason }) => reason === 'ServedCertificateStale');
  await eventually(() => {
    clock.offset += 1000;
    expect(stale()).toMatchObject([{ message: expect.stringContaining(`port ${ports[1]}`) }]);
  });
  expect(await metric(pod, STALE)).toBe(1);
  reload(1);
  await eventually(async () => expect([await metric(pod, STALE), stale()]).toEqual([0, []]));
});

test.concurrent('verify-grace sets the wait', async (t) => {
  const { rig, pod, clock, servers } = await startTwoPorts(t.onTestFinished, { 'verify-grace': '10m' });
  let handshakes = 0;
  servers[0].on('connection', () => handshakes++);
  await eventually(() => expect(handshakes).toBeGreaterThan(1));
  clock.offset += 8 * 60_000;
  handshakes = 0;
  await eventually(() => expect(handshakes).toBeGreaterThan(1));
  expect([await metric(pod, STALE), rig.events()]).toEqual([0, []]);
  clock.offset += 2 * 60_000;
  await eventually(async () => expect(await metric(pod, STALE)).toBe(1));
});

test.concurrent('MySQL gets one handshake for a reload that works, and growing pauses while it is stale', async (t) => {
  const rig = await startRig({}, t.onTestFinished);
  let secureContext;
  let handshakes = 0;
  const server = createTcpServer((socket) => {
    handshakes++;
    socket.on('error', () => {}).write(greeting('\xff\xff'));
    socket.once('readable', () => {
      socket.read(36);
      new TLSSocket(socket, { isServer: true, secureContext }).on('error', () => {}).resume();
    });
  });
  const port = await listen(server, t.onTestFinished);
  let onReload = () => (secureContext = createSecureContext(filesOf(pod)));
  const hook = await startHook(t.onTestFinished, () => onReload());
  // A pause that is a multiple of the grace lasts until the test ends it.
  const pauses = [];
  const clock = {
    now: Date.now,
    sleep: (ms, signal) =>
      ms > 0 && ms % 70_000 === 0 ? new Promise((end) => pauses.push({ ms, end })) : systemClock.sleep(ms, signal),
  };
  const annotations = { 'verify-port': `${port}/mysql`, 'verify-grace': '70s', reload: hook.url };
  server.prependOnceListener('connection', () => onReload());
  const pod = await rig.startPod({ podIPs: LOCAL_IPS, annotations, sidecar: { clock }, wait: false });
  await eventually(async () => expect([await metric(pod, STALE), handshakes]).toEqual([0, 1]));

  await reissue(rig, pod, 'a');
  await eventually(() => expect([hook.calls.length, handshakes]).toEqual([1, 2]));
  onReload = () => {};
  pauses.length = 0;
  await reissue(rig, pod, 'b');
  for (let count = 1; count <= 3; count++) {
    await eventually(() => expect([pauses.length, handshakes]).toEqual([count, count + 2]));
    if (count < 3) pauses.at(-1).end();
  }
  expect(pauses.map(({ ms }) => ms / 1000)).toEqual([70, 140, 280]);
});

test.concurrent.for([
  ['has TLS off', greeting('\xff\xf7'), /MySQL has TLS turned off/],
  ['refuses us', mysqlPacket('\xff\x10\x04Too many connections'), /refuses the connection: Too many connections/],
  ['speaks SSH', 'SSH-2.0-OpenSSH\r\n', /does not greet as MySQL does/],
])('a mysql port that %s gives its own reason, after one connection', async ([, answer, reason], t) => {
  let connections = 0;
  const server = createTcpServer((socket) => socket.on('error', () => {}).end(answer, () => connections++));
  const port = await listen(server, t.onTestFinished);
  await expect(servedCertificate([...LOCAL_IPS, ...LOCAL_IPS], { port, protocol: 'mysql' }, {})).rejects.toThrow(
    reason,
  );
  expect(connections).toBe(1);
});

test.concurrent('a nats port shows its certificate after a greeting that comes in pieces', async (t) => {
  const pod = await (await startRig({}, t.onTestFinished)).startPod();
  const server = createTcpServer({ noDelay: true }, (socket) => {
    socket.on('error', () => {}).write('IN');
    setImmediate(() =>
      socket.write('FO {"tls_required":true} \r\n', () =>
        new TLSSocket(socket, { isServer: true, ...filesOf(pod) }).on('error', () => {}).resume(),
      ),
    );
  });
  const port = await listen(server, t.onTestFinished);
  expect(await servedCertificate(LOCAL_IPS, { port, protocol: 'nats' }, {})).toEqual(pod.certificate().raw);
});

test.concurrent.for([
  ['INFO {"port":4222}\r\n', 'NATS has TLS turned off'],
  ['SSH-2.0-OpenSSH\r\n', 'does not greet as NATS does'],
  ['INFO {', 'does not greet as NATS does'],
])('a nats port that says %j gives its own reason', async ([answer, reason], t) => {
  const server = createTcpServer((socket) => socket.on('error', () => {}).end(answer));
  const port = await listen(server, t.onTestFinished);
  await expect(servedCertificate(['127.0.0.1'], { port, protocol: 'nats' }, {})).rejects.toThrow(reason);
});
