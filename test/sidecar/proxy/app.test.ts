/** How the proxy reaches the app, and what it says when it cannot. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { dialPlain, OTHER_POD_IP, startProxy } from './alone.ts';
import { echo, freePort, startApp } from './support.ts';

const podIPs = [OTHER_POD_IP];
const tellsAddress = (socket) => socket.end(socket.remoteAddress);
const appIs = (proxy, phase, restarts = 0) => proxy.proxy.offered({ grant: {}, app: { phase, restarts } });

async function listen(port, host) {
  const server = createServer((socket) => socket.on('error', () => {}).pipe(socket));
  onTestFinished(() => void server.close());
  await once(server.listen(port, host), 'listening');
}

test("the app sees the pod's IP, also from a client on loopback", async () => {
  const proxy = await startProxy(await startApp(tellsAddress), {
    podIPs,
    config: (port) => ({ loopbackPorts: [port] }),
  });
  expect(await text(await proxy.dial())).toBe(OTHER_POD_IP);
  expect(await text(await proxy.dial({ host: '127.0.0.1' }))).toBe(OTHER_POD_IP);
});

test("an app on the pod's IP is found", async () => {
  const port = await startApp(tellsAddress, OTHER_POD_IP);
  const proxy = await startProxy(port, { podIPs, config: () => ({ portsOnPodIp: [port] }) });
  expect(await text(await proxy.dial())).toBe(OTHER_POD_IP);
});

test('an app on ::1 of a pod without IPv6 is not dialled from loopback, and is told where to listen', async () => {
  const proxy = await startProxy(await startApp(tellsAddress, '::1'), { podIPs });
  appIs(proxy, 'ready');
  expect(await echo(await proxy.dial())).toBeUndefined();
  expect(proxy.problemsAfter(3000).appUnreachable).toMatch(/of ::1 only.*Fix: have the app listen on 127.0.0.1/);
});

test('a held port keeps the app off every address but loopback, and the problem says so until the app listens there', async () => {
  const port = await freePort();
  const proxy = await startProxy(port, { podIPs, config: () => ({ heldPorts: [port] }) });
  for (const host of ['0.0.0.0', '::', OTHER_POD_IP]) await expect(listen(port, host)).rejects.toThrow('EADDRINUSE');
  expect(await dialPlain({ host: OTHER_POD_IP, port }).then(echo, () => undefined)).toBeUndefined();

  appIs(proxy, 'running');
  expect(proxy.problemsAfter(10_000)).toBeUndefined();
  appIs(proxy, 'running', 1);
  expect(proxy.problemsAfter(3000).appUnreachable).toMatch(/"address already in use". Fix: have the app listen on 127/);
  await listen(port, '127.0.0.1');
  expect(proxy.problemsAfter(5000)).toBeUndefined();
  expect(await echo(await proxy.dial())).toBe('ping');
});

test('an app that has the held port first is named as open to everyone', async () => {
  const port = await startApp(undefined, '0.0.0.0');
  await expect(startProxy(port, { podIPs, config: () => ({ heldPorts: [port] }) })).rejects.toThrow(
    /anyone can reach the app there without a certificate/,
  );
});

test('a Ready app gets time to open its port, and is never dialled to find out', async () => {
  const late = await startProxy(await freePort(), { podIPs });
  appIs(late, 'ready');
  expect(late.problemsAfter(10_000)).toBeUndefined();
  late.clock.advance(10_000);
  expect(late.problemsAfter(3000).appUnreachable).toMatch(/does not accept connections on port \d+ of loopback/);

  const seen = [];
  const proxy = await startProxy(await startApp((socket) => seen.push(socket)), { podIPs });
  appIs(proxy, 'ready', 1);
  expect([proxy.problemsAfter(600_000), seen]).toEqual([undefined, []]);
});

test("an init container that is slow, or restarts, does not use up the app's time", async () => {
  const proxy = await startProxy(await freePort(), { podIPs });
  proxy.proxy.offered({ grant: {}, app: { phase: 'running', restarts: 2, isInitializing: true } });
  expect(proxy.problemsAfter(600_000)).toBeUndefined();
  appIs(proxy, 'running', 2);
  expect(proxy.problemsAfter(10_000)).toBeUndefined();
  appIs(proxy, 'running', 3);
  expect(proxy.problemsAfter(3000).appUnreachable).toBeDefined();
});

test('a source port that is taken is passed over', async () => {
  const proxy = await startProxy(await startApp((socket) => socket.end(`${socket.remotePort}`)), { podIPs });
  const first = Number(await text(await proxy.dial()));
  const next = first === 65_535 ? 61_000 : first + 1;
  await listen(next, OTHER_POD_IP).catch(() => {});
  expect(Number(await text(await proxy.dial()))).toBeGreaterThan(1024);
  expect(await proxy.metric('connections_total', 'forwarded')).toBe(2);
});
