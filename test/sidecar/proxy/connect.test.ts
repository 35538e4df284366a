/** `podtls.io/connect` alone, before servers of Node's. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { createServer, TLSSocket } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { makeCa } from '../../support/pki.ts';
import { eventually } from '../../support/rig.ts';
import { dialPlain, MIB, own, runProxy } from './alone.ts';
import { echo, freePort, POD_IP, startApp } from './support.ts';

const server = (subjectAltName, terms = {}) =>
  makeCa('server', { ...terms, extensions: { subjectAltName, keyUsage: 'digitalSignature,keyCertSign' } });
const good = server(`IP:${POD_IP},DNS:localhost`);
const MUTUAL = { ca: own.cert, requestCert: true, rejectUnauthorized: true };

async function startServer(options, serve = (socket) => socket.pipe(socket)) {
  const listener = createServer({ allowHalfOpen: true, ...options }, (socket) => serve(socket.on('error', () => {})));
  await once(listener.listen(0, POD_IP), 'listening');
  onTestFinished(() => void listener.close());
  return listener.address().port;
}

async function start(port, { trust = good.cert, route, ...limits } = {}) {
  const localPort = await freePort();
  const proxy = await runProxy({ connect: [{ localPort, host: POD_IP, port, ...route }] }, { trust, ...limits });
  const dial = async () => (await dialPlain({ port: localPort, allowHalfOpen: true })).pause();
  return {
    ...proxy,
    dial,
    ping: () =>
      dial().then(
        (client) => echo(client.resume()),
        () => undefined,
      ),
  };
}

test("the server gets the pod's certificate and the name, and each connection its own bytes, with half-close", async () => {
  const seen = new Set();
  const port = await startServer({ ...good, ...MUTUAL }, (socket) => {
    seen.add(`${socket.getPeerCertificate().subject.CN} ${socket.servername}`);
    socket.pipe(socket);
  });
  const proxy = await start(port, { route: { host: 'localhost' } });
  const exchange = async (data) => expect((await buffer((await proxy.dial()).end(data))).equals(data)).toBe(true);
  await Promise.all([0, 1, MIB, 4 * MIB].map((size) => exchange(randomBytes(size))));
  expect([...seen]).toEqual(['proxy localhost']);
  for (const direction of ['to_server', 'to_app'])
    expect(await proxy.metric('bytes_total', direction)).toBe(5 * MIB + 1);
  await eventually(async () => expect(await proxy.metric('open_connections')).toBe(0));
  expect(proxy.problemsAfter(60_000)).toBeUndefined();
});

test('reads that are larger than their share of the budget arrive whole and in order', async () => {
  const proxy = await start(await startServer(good));
  const clients = await Promise.all(Array.from({ length: 30 }, proxy.dial));
  const data = randomBytes(MIB);
  for (const answer of await Promise.all(clients.map((client) => buffer(client.end(data)))))
    expect(answer.equals(data)).toBe(true);
});

test('a session is resumed, but not after a change of trust', async () => {
  const resumed = [];
  const proxy = await start(await startServer(good, (socket) => resumed.push(socket.pipe(socket).isSessionReused())));
  for (const _ of [1, 2]) expect(await proxy.ping()).toBe('ping');
  proxy.serve(own.cert);
  expect([await proxy.ping(), resumed]).toEqual([undefined, [false, true]]);
});

test.each(['TLSv1.2', 'TLSv1.3'])('a server that speaks first is heard over %s', async (maxVersion) => {
  const proxy = await start(await startServer({ ...good, maxVersion }, (socket) => socket.end('hello')));
  expect(await text(await proxy.dial())).toBe('hello');
});

const [misnamed, expired] = [server('DNS:other.example'), server(`IP:${POD_IP}`, { from: -600, to: -300 })];
test.each([
  [
    'another name',
    misnamed,
    misnamed.cert,
    /is not in the cert's list.*Fix: dial a name that the server's certificate has/,
  ],
  ['another CA', good, misnamed.cert, /self.signed.*Fix: use the server's class/],
  ['any CA, where the pod trusts none', good, '', /self.signed/],
  ['an expired certificate', expired, expired.cert, /has expired. Fix: renew/],
  ["no trust in the pod's CA", { ...good, ...MUTUAL, ca: good.cert, maxVersion: 'TLSv1.2' }, good.cert, /no verified/],
  [
    'only CBC suites',
    { ...good, ciphers: 'ECDHE-ECDSA-AES128-SHA', maxVersion: 'TLSv1.2' },
    good.cert,
    /handshake failure/,
  ],
])('a server with %s gets no byte, and is a problem', async (_name, options, trust, message) => {
  const heard = [];
  const proxy = await start(await startServer(options, (socket) => socket.on('data', (chunk) => heard.push(chunk))), {
    trust,
  });
  expect(await proxy.ping()).toBeUndefined();
  expect(proxy.problemsAfter(15_000).connectFailed).toMatch(message);
  expect([heard, await proxy.metric('connections_total', 'handshake_failed')]).toEqual([[], 1]);
});

test('a failed verification stands until a connection works, and for longer each time that it comes back', async () => {
  const proxy = await start(await startServer(good));
  const failThenWork = async () => {
    proxy.serve(misnamed.cert);
    await proxy.ping();
    proxy.serve(good.cert);
    expect(proxy.proxy.problems().connectFailed).toBeDefined();
    expect(await proxy.ping()).toBe('ping');
  };
  await failThenWork();
  expect(proxy.problemsAfter(4000)).toBeUndefined();
  await failThenWork();
  await failThenWork();
  expect(proxy.problemsAfter(4000)).toBeDefined();
  expect(proxy.problemsAfter(5000)).toBeUndefined();
});

test('a server that has never answered is a problem after a while, and one that has gone down is none', async () => {
  const never = await start(await freePort());
  expect(await never.ping()).toBeUndefined();
  expect(never.problemsAfter(1000)).toBeUndefined();
  expect(never.problemsAfter(15_000).connectFailed).toMatch(/ECONNREFUSED.*Fix: check the host and the port/);

  const silent = await start(await startApp(() => {}), { handshakeMs: 200 });
  expect(await silent.ping()).toBeUndefined();
  expect(silent.problemsAfter(15_000).connectFailed).toMatch(/no answer in 0.2s/);

  let isUp = true;
  const flaky = await start(
    await startApp((socket) => {
      if (!isUp) return socket.resetAndDestroy();
      const secure = new TLSSocket(socket, { isServer: true, ...good }).on('error', () => {});
      secure.pipe(secure);
    }),
  );
  expect(await flaky.ping()).toBe('ping');
  isUp = false;
  expect(await flaky.ping()).toBeUndefined();
  expect(flaky.problemsAfter(60_000)).toBeUndefined();
});

test('a server that speaks no TLS is named at once', async () => {
  const proxy = await start(await startApp((socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n')));
  expect(await proxy.ping()).toBeUndefined();
  expect(proxy.proxy.problems().connectFailed).toMatch(/Fix: name the server's TLS port/);
});

const hex = (digits) => Buffer.from(digits, 'hex');
const [SSL_REQUEST, GSS_REQUEST] = [hex('0000000804d2162f'), hex('0000000804d21630')];
const STARTUP = Buffer.concat([hex('0000001000030000'), Buffer.from('user\0a\0\0')]);
const saslOffer = (names) => {
  const message = Buffer.concat([hex('52000000000000000a'), Buffer.from(`${names.join('\0')}\0\0`)]);
  message.writeUInt32BE(message.length - 1, 1);
  return message;
};

test("/postgres declines the app's requests for encryption, makes its own, and hides channel binding", async () => {
  const heard = [];
  const port = await startApp(async (socket) => {
    heard.push(...(await once(socket, 'data')));
    socket.write('S');
    const secure = new TLSSocket(socket, { isServer: true, ...good }).on('error', () => {});
    heard.push(...(await once(secure, 'data')));
    const offer = saslOffer(['SCRAM-SHA-256-PLUS', 'SCRAM-SHA-256']);
    secure.write(offer.subarray(0, 3));
    secure.end(Buffer.concat([offer.subarray(3), Buffer.from('more')]));
  });
  const app = await (await start(port, { route: { protocol: 'postgres' } })).dial();
  for (const request of [GSS_REQUEST, SSL_REQUEST]) expect(await echo(app.resume(), request)).toBe('N');
  app.pause().write(STARTUP.subarray(0, 2));
  app.write(STARTUP.subarray(2));
  expect(await buffer(app)).toEqual(Buffer.concat([saslOffer(['SCRAM-SHA-256']), Buffer.from('more')]));
  expect(heard).toEqual([SSL_REQUEST, STARTUP]);
});

test.each([
  ['N', /TLS turned off/],
  ['Sinjected', /TLS turned off/],
])('/postgres sends nothing to a server that answers %s', async (answer, message) => {
  const heard = [];
  const port = await startApp((socket) => socket.on('data', (chunk) => heard.push(chunk) && socket.write(answer)));
  const proxy = await start(port, { route: { protocol: 'postgres' } });
  expect(await echo((await proxy.dial()).resume(), STARTUP)).toBeUndefined();
  expect(heard).toEqual([SSL_REQUEST]);
  expect(proxy.problemsAfter(15_000).connectFailed).toMatch(message);
});

test('/postgres hangs up on an app that speaks something else, and does not blame the server', async () => {
  const proxy = await start(await freePort(), { route: { protocol: 'postgres' } });
  expect(await proxy.ping()).toBeUndefined();
  expect(proxy.problemsAfter(15_000)).toBeUndefined();
});
