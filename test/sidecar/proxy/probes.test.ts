/** The sidecar makes the kubelet's probes, and tells a caller only their results. */
import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { buffer, text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { dialPlain, OTHER_POD_IP, startProxy } from './alone.ts';
import { echo, freePort, startApp } from './support.ts';

async function serve(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

/** `requests` are by path. */
async function start(appPort, requests, options = {}) {
  const port = await freePort();
  const config = (tlsPort) => {
    const shared = { tlsPort, statedPort: 8080, timeoutSeconds: 5, ...options.probe };
    const list = Object.entries(requests).map(([path, request]) => ({ path: `/${path}`, request, ...shared }));
    return { probes: { port, list } };
  };
  const proxy = await startProxy(appPort, { podIPs: [OTHER_POD_IP], config, ...options });
  const call = async (path, more = {}) =>
    (await once(get({ host: OTHER_POD_IP, port, path: `/${path}`, agent: false, ...more }), 'response'))[0];
  return { ...proxy, port, call, status: async (path) => (await call(path)).resume().statusCode };
}

const http = (path, headers = []) => ({ kind: 'http', path, headers });

test('a caller gets a status, and can change nothing about the request', async () => {
  const seen = [];
  const app = createServer(({ method, url, headers, socket }, response) => {
    seen.push({ method, url, headers, from: socket.remoteAddress });
    response.writeHead(200, { 'x-secret': 'secret' }).end('secret');
  });
  const proxy = await start(await serve(app), { a: http('ready?x=1', [['X-Token', 't']]) });
  const answer = await proxy.call('a', { method: 'DELETE', headers: { cookie: 'mine', host: 'elsewhere' } });
  expect([answer.statusCode, await text(answer), answer.headers['x-secret']]).toEqual([200, '', undefined]);
  const headers = { host: `${OTHER_POD_IP}:8080`, 'x-token': 't', accept: '*/*', connection: 'close' };
  expect(seen).toEqual([
    {
      method: 'GET',
      url: '/ready?x=1',
      from: OTHER_POD_IP,
      headers: { ...headers, 'user-agent': 'kube-probe/podtls' },
    },
  ]);
  for (const path of ['a/../admin', 'a?x', 'metrics', '']) expect(await proxy.status(path)).toBe(404);
  await Promise.all(Array.from({ length: 20 }, () => proxy.status('a')));
  expect(seen.length).toBeLessThan(10);
});

test('statuses and redirects count as they do for the kubelet', async () => {
  const answers = {
    '/failing': [500],
    '/local': [302, '/failing'],
    '/away': [302, 'http://192.0.2.1/'],
    '/loop': [302, '/loop'],
  };
  const app = createServer(({ url }, response) => {
    const [status, location = ''] = answers[url];
    response.writeHead(status, { location }).end();
  });
  const names = Object.keys(answers).map((path) => path.slice(1));
  const proxy = await start(await serve(app), Object.fromEntries(names.map((name) => [name, http(`/${name}`)])));
  expect(await Promise.all(names.map(proxy.status))).toEqual([500, 500, 200, 503]);
});

test('an app that is down or silent fails every kind of probe', async () => {
  const requests = {
    tcp: { kind: 'tcp' },
    http: http('/'),
    h2: { ...http('/'), kind: 'h2' },
    grpc: { kind: 'grpc', service: '' },
  };
  const down = await start(await freePort(), requests);
  expect(await Promise.all(Object.keys(requests).map(down.status))).toEqual([503, 503, 503, 503]);
  expect(down.warnings).toContainEqual({ probe: '/tcp', reason: 'ECONNREFUSED' });
  const silent = await start(await startApp(() => {}), requests, { probe: { timeoutSeconds: 0.5 } });
  expect(await Promise.all(Object.keys(requests).map(silent.status))).toEqual([200, 503, 503, 503]);
});

test('a gRPC probe passes only for SERVING, and HTTP/2 is spoken where the app needs it', async () => {
  const LONG = 'x'.repeat(200);
  const app = createHttp2Server(async (request, response) => {
    if (request.url === '/ready') return response.end();
    const body = await buffer(request);
    const service = body.subarray(body[6] < 128 ? 7 : 8).toString();
    const state = { '': 1, [LONG]: 1, stopping: 2 }[service];
    response.addTrailers({ 'grpc-status': state ? '0' : '5' });
    response.end(state ? Buffer.from([0, 0, 0, 0, 2, 8, state]) : '');
  });
  const grpc = (service) => ({ kind: 'grpc', service });
  const requests = {
    all: grpc(''),
    long: grpc(LONG),
    stopping: grpc('stopping'),
    unknown: grpc('unknown'),
    h2: { ...http('/ready'), kind: 'h2' },
  };
  const proxy = await start(await serve(app), requests);
  expect(await Promise.all(Object.keys(requests).map(proxy.status))).toEqual([200, 200, 503, 503, 200]);
});

test('probes pass while the proxy is full, and while their own port is flooded', async () => {
  const proxy = await start(await startApp(), { tcp: { kind: 'tcp' } }, { maxConnections: 1 });
  expect(await echo(await proxy.dial())).toBe('ping');
  const flood = () => dialPlain({ host: OTHER_POD_IP, port: proxy.port, localAddress: '127.0.0.3' });
  const idle = await Promise.all(Array.from({ length: 200 }, flood));
  await Promise.race(idle.map(({ gone }) => gone));
  expect(await proxy.status('tcp')).toBe(200);

  const pipelining = await flood();
  pipelining.write('GET /tcp HTTP/1.1\r\nhost: a\r\n\r\n'.repeat(100));
  await pipelining.gone;
  expect(pipelining.bytesRead).toBe(0);
});
