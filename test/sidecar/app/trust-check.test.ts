import { once } from 'node:events';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { startClass } from '../../support/running-pods.ts';
import { listen, metric, startHook } from './app.ts';

async function freePort() {
  const server = createServer();
  const port = await listen(server, () => {});
  await once(server.close(), 'close');
  return port;
}

test.for(['without', 'with'])('a pod %s a proxy is behind while any port rejects the next root', async (proxy, t) => {
  const world = await startClass(t.onTestFinished);
  const servers = [0, 1].map(() =>
    createServer({ requestCert: true }, (socket) => socket.on('error', () => {}).resume()),
  );
  const ports = await Promise.all(servers.map((server) => listen(server, t.onTestFinished)));
  let pinned: string | undefined;
  function load() {
    const pair = { cert: pod.read('tls.crt'), key: pod.read('tls.key') };
    servers[0].setSecureContext({ ...pair, ca: pod.read('ca.crt') });
    servers[1].setSecureContext({ ...pair, ca: pinned ?? pod.read('ca.crt') });
  }
  const hook = await startHook(t.onTestFinished, load);
  const more = proxy === 'with' && { proxy: `${await freePort()}:${await freePort()}` };
  const pod = await world.startPod('server', { ...more, reload: hook.url, 'verify-port': ports.join() });
  pinned = pod.read('ca.crt');
  load();

  await world.rotate();
  await world.soon(async () => expect(await metric(pod, 'podtls_trust_probe', 'rejected')).toBe(1));
  await world.soon(() => expect(world.behind()).toHaveLength(1));
  pinned = undefined;
  load();
  await world.soon(async () => expect(await metric(pod, 'podtls_trust_probe', 'trusted')).toBe(1));
  await world.soon(() => expect(world.behind()).toEqual([]));
});
