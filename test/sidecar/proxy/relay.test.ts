/** The proxy alone, with short time limits. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { eventually } from '../../support/rig.ts';
import { flood, MIB, startProxy as start } from './alone.ts';
import { echo, freePort, startApp } from './support.ts';

test('concurrent connections get their own bytes back, and the metrics count them', async () => {
  const proxy = await start(await startApp());
  const exchange = async (data) => {
    const client = await proxy.dial();
    expect((await buffer(client.end(data))).equals(data)).toBe(true);
  };
  await Promise.all(Array.from({ length: 8 }, () => exchange(randomBytes(4 * MIB))));
  expect(await proxy.metric('connections_total', 'forwarded')).toBe(8);
  for (const direction of ['to_app', 'to_client']) expect(await proxy.metric('bytes_total', direction)).toBe(32 * MIB);
  await eventually(async () => expect(await proxy.metric('open_connections')).toBe(0));
});

test.each(['TLSv1.2', 'TLSv1.3'])('half-close passes both ways over %s', async (maxVersion) => {
  const answersAtEnd = await start(
    await startApp((socket) => {
      let size = 0;
      socket.on('data', ({ length }) => (size += length)).on('end', () => setTimeout(() => socket.end(`${size}`), 200));
    }),
  );
  expect(await text((await answersAtEnd.dial({ maxVersion })).end('12345'))).toBe('5');
  expect(await text((await answersAtEnd.dial({ maxVersion })).end())).toBe('0');

  let heard;
  const speaksFirst = await start(await startApp((socket) => (heard = text(socket.end('bye')))));
  const client = await speaksFirst.dial({ maxVersion });
  await once(client.resume(), 'end');
  client.end('last words');
  expect(await heard).toBe('last words');
});

test('a client that does not read holds back the app, and then gets everything', async () => {
  let sending;
  const proxy = await start(await startApp((socket) => (sending = flood(socket).finally(() => socket.end()))));
  const client = await proxy.dial();
  const sent = await eventually(() => sending.then(Number));
  expect(sent).toBeLessThan(64 * MIB);
  expect(await buffer(client)).toHaveLength(sent);
});

test('an app that does not read holds back the client, and then gets everything', async () => {
  let app;
  const client = await (await start(await startApp((socket) => (app = socket)))).dial();
  const sent = await flood(client);
  expect(sent).toBeLessThan(64 * MIB);
  client.end();
  expect(await buffer(app)).toHaveLength(sent);
});

test('a handshake that trickles is cut off, and an idle connection is not', async () => {
  const proxy = await start(await startApp(), { handshakeMs: 1500 });
  const idle = await proxy.dial();
  const slow = await proxy.dialPlain();
  slow.write(Buffer.from('1603013000', 'hex'));
  const trickle = setInterval(() => slow.write('\x01'), 100);
  await slow.gone.finally(() => clearInterval(trickle));
  expect(await proxy.metric('connections_total', 'handshake_failed')).toBe(1);
  expect(await echo(idle)).toBe('ping');
});

test('plain HTTP is a failed handshake, logged once, and a TCP probe is none', async () => {
  const proxy = await start(await startApp());
  await (await proxy.dialPlain()).end().gone;
  for (const _ of [1, 2, 3]) await (await proxy.dialPlain()).end('GET / HTTP/1.1\r\n\r\n').gone;
  await eventually(async () => expect(await proxy.metric('open_connections')).toBe(0));
  expect(await proxy.metric('connections_total', 'handshake_failed')).toBe(3);
  expect(proxy.warnings).toMatchObject([{ result: 'handshake_failed', reason: 'http request' }]);
});

test('a client that stays after the app has finished is dropped', async () => {
  const proxy = await start(await startApp((socket) => socket.end()), { lingerMs: 200 });
  await once((await proxy.dial()).resume(), 'end');
  await eventually(async () => expect(await proxy.metric('open_connections')).toBe(0));
});

test('an app that is down is named, and one on ::1 is found', async () => {
  const port = await freePort();
  const down = await start(port);
  expect(await echo(await down.dial())).toBeUndefined();
  expect(down.warnings).toMatchObject([{ result: 'app_unreachable', reason: expect.stringContaining(`${port}`) }]);
  expect(
    await echo(await (await start(await startApp(undefined, '::1'), { podIPs: ['127.0.0.1', '::1'] })).dial()),
  ).toBe('ping');
});

test('an app is not given up on because the sidecar was busy while it connected', async () => {
  const proxy = await start(await startApp());
  const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400), 0);
  expect(
    await proxy
      .dial()
      .then(echo)
      .finally(() => clearInterval(busy)),
  ).toBe('ping');
});

test('a reset on either side ends the other', async () => {
  const apps = [];
  const proxy = await start(await startApp((socket) => apps.push(socket.pipe(socket))));
  const first = await proxy.dial();
  await echo(first);
  apps[0].resetAndDestroy();
  expect(await echo(first)).toBeUndefined();

  const socket = (await proxy.dialPlain()).pause();
  await echo(await proxy.dial({ socket }));
  socket.resetAndDestroy();
  await expect(once(apps[1], 'end')).rejects.toThrow('ECONNRESET');
  await eventually(async () => expect(await proxy.metric('open_connections')).toBe(0));
});

test.each([
  [['h2', 'http/1.1'], undefined, 'http/1.1'],
  [['grpc-exp', 'h2'], undefined, 'h2'],
  [['postgresql'], undefined, 'postgresql'],
  [['http/1.1', 'h2'], 'h2', 'h2'],
  [['h2', 'http/1.1'], 'http1', 'http/1.1'],
  [['h2'], 'http1', 'ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL'],
])('of the protocols %j, for an app that speaks %s, the outcome is %s', async (ALPNProtocols, protocol, chosen) => {
  const proxy = await start(await startApp(), { route: { protocol } });
  const outcome = await proxy.dial({ ALPNProtocols }).then(
    (client) => client.alpnProtocol,
    (error) => error.code,
  );
  expect(outcome).toBe(chosen);
});

test.each([
  ['ECDHE-ECDSA-AES128-SHA', false],
  ['ECDHE-ECDSA-AES256-SHA384', false],
  ['ECDHE-ECDSA-AES128-GCM-SHA256', true],
  ['ECDHE-ECDSA-CHACHA20-POLY1305', true],
])('with only the suite %s, a handshake succeeds: %s', async (ciphers, succeeds) => {
  const dialling = (await start(await startApp())).dial({ ciphers, maxVersion: 'TLSv1.2' });
  expect(await dialling.then(Boolean, () => false)).toBe(succeeds);
});

test('a stop waits for no client that lingers, and cuts off the rest at its limit', async () => {
  const finished = await start(await startApp((socket) => socket.end()), { drainMs: 600_000, drainLingerMs: 100 });
  await once((await finished.dial()).resume(), 'end');
  await finished.dialPlain();
  await finished.stop();

  const busy = await start(await startApp(), { drainMs: 300 });
  const client = await busy.dial();
  await echo(client);
  await busy.stop();
  expect(await echo(client)).toBeUndefined();
});
