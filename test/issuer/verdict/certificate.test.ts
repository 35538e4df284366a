/** What the real sidecar and the issuer conclude, with no port to check, about the certificate that an app holds. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, test } from 'vitest';
import { PODS } from '../../../kube/resources.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { LOCAL_IPS, listen, metric, reissue, startHook } from '../../sidecar/app/app.ts';
import { recordCalls } from '../../support/calls.ts';
import { startClass } from '../../support/running-pods.ts';

const MINUTE = 60_000;
const REHEARSAL = 66_000;
const KEY = { reads: ['tls.key'] };
const expiryOf = (pod) => timestamp(Date.parse(pod.certificate().validTo));

test.concurrent('an app that reads its key once is found out at the rehearsal, with the expiry of what it holds', async (t) => {
  const world = await startClass(t.onTestFinished);
  const pod = await world.startPod('web', {}, KEY);
  const expiry = expiryOf(pod);
  await world.soon(() => expect(world.health()).toMatchObject({ status: 'True', reason: 'CredentialsCurrent' }));
  await world.renew(pod, REHEARSAL);
  world.clock.advance(MINUTE);
  await world.soon(() => expect(world.health()).toMatchObject({ status: 'False', reason: 'FilesNotReread' }));
  expect(world.health().message).toMatch(new RegExp(`"default".*${expiry}.*no controller.*reload: evict`));
  await world.soon(() => expect(world.reasons()).toEqual(['FilesNotReread']));
  expect(await world.rig.registry.metrics()).toMatch(/^podtls_pod_problem.*pod_name="web".*FilesNotReread.*} 1$/m);

  world.clock.advance(60 * MINUTE);
  await world.soon(() => expect(world.health().message).toContain(`that expired at ${expiry}`));

  // The container restarts, and reads the present key.
  await world.soon(() => expect(Date.parse(pod.certificate().validTo)).toBeGreaterThan(world.clock.now()));
  pod.read('tls.key');
  world.markStarted('web');
  await world.soon(() => expect([world.health().status, world.reasons()]).toEqual(['True', []]));
});

test.concurrent('a raised lifetime gives the app no more time than the certificate that it holds allows', async (t) => {
  const world = await startClass(t.onTestFinished, { spec: { lifetime: { default: '60s', max: '1h' } } });
  const pod = await world.startPod('web', {}, KEY);
  const expiresAt = Date.parse(pod.certificate().validTo);
  world.putClass({}, { lifetime: { default: '1h', max: '1h' } });
  await world.soon(() => expect(world.health().status).toBe('False'), 2 * MINUTE);
  expect(world.health().reason).toBe('FilesNotReread');
  expect(world.clock.now()).toBeLessThan(expiresAt);
});

test.concurrent('a pod that never reads its key is healthy, and costs two writes up to its rehearsal and none while idle', async (t) => {
  const world = await startClass(t.onTestFinished);
  const writes = recordCalls(world.rig.cluster, 'patchStatus');
  const pod = await world.startPod('web');
  await world.renew(pod, REHEARSAL);
  await world.soon(() => expect(world.record().report.certificate.serial).toBe(pod.certificate().serialNumber));
  for (let minutes = 0; minutes < 5; minutes++) {
    const until = world.clock.now() + MINUTE + 1000;
    world.clock.advance(MINUTE);
    await world.soon(() => world.clock.now() > until);
  }
  expect(world.record().report).not.toHaveProperty('holds');
  expect([world.health().status, writes.length, world.reasons()]).toEqual(['True', 2, []]);
});

test.concurrent('one reread brings a second renewal, and only a second reread is believed', async (t) => {
  const world = await startClass(t.onTestFinished);
  const [app, visited] = [await world.startPod('app', {}, KEY), await world.startPod('visited', {}, KEY)];
  const first = visited.certificate().serialNumber;
  await world.renew(app, REHEARSAL);
  await world.soon(() => visited.certificate().serialNumber !== first);
  const serials = [app, visited].map((pod) => pod.certificate().serialNumber);
  for (const pod of [app, visited]) pod.read('tls.key');
  await world.soon(() => [app, visited].every((pod, index) => pod.certificate().serialNumber !== serials[index]));
  app.read('tls.key');
  await world.soon(() => expect(world.record('app').report.rereads).toBe('regularly'));

  world.clock.advance(50 * MINUTE);
  await world.soon(() => expect(world.health('visited').reason).toBe('FilesNotReread'));
  expect(world.record('visited').report.holds.serial).toBe(first);
  // The other is idle now. It is left alone, but nothing says that it is well.
  world.clock.advance(6 * MINUTE);
  await world.soon(() => expect(world.health('app')).toMatchObject({ status: 'Unknown', reason: 'AppNotObserved' }));
});

test.concurrent('behind a read-only mount, what the app holds is not known, and nothing is evicted', async (t) => {
  const world = await startClass(t.onTestFinished);
  await world.startPod('web', { layout: 'files' }, { owner: world.putReplicaSet('web', 1) });
  await world.soon(() => expect(world.health().status).toBe('True'));
  world.clock.advance(55 * MINUTE);
  await world.soon(() => expect(world.health()).toMatchObject({ status: 'Unknown', reason: 'AppNotObserved' }));
  expect(world.record().willBeReplaced).toBeUndefined();
});

test.concurrent('a pod that no replica hears from is unhealthy once its renewal is overdue, until it is back', async (t) => {
  const world = await startClass(t.onTestFinished);
  const pod = await world.startPod('web');
  await world.soon(() => expect(world.health().status).toBe('True'));
  await pod.stopSidecar();
  world.clock.advance(46 * MINUTE);
  await world.soon(() => expect(world.health()).toMatchObject({ status: 'False', reason: 'RenewalOverdue' }));
  pod.startSidecar({ podIPs: LOCAL_IPS, clock: world.clock });
  await world.soon(() => expect([world.health().status, world.reasons()]).toEqual(['True', []]));
});

test.concurrent('a hook that fails is no problem while the app starts, and is one from the rehearsal on', async (t) => {
  const world = await startClass(t.onTestFinished);
  const hook = await startHook(t.onTestFinished);
  hook.status = 500;
  const pod = await world.startPod('web', { reload: hook.url });
  await reissue(world.rig, pod, 'a');
  await world.soon(async () => {
    expect(await metric(pod, 'podtls_reloads_total', 'failure')).toBeGreaterThan(4);
    expect(world.record().report.certificate.serial).toBe(pod.certificate().serialNumber);
  }, 30_000);
  expect([world.health().status, world.reasons()]).toEqual(['True', []]);
  world.clock.advance(REHEARSAL);
  await world.soon(() =>
    expect(world.health()).toMatchObject({ reason: 'ReloadFailed', message: expect.stringContaining('500') }),
  );
});

test.concurrent('a credential with nothing to renew rehearses its reload too', async (t) => {
  const world = await startClass(t.onTestFinished);
  const hook = await startHook(t.onTestFinished);
  await world.startPod('web', { reload: hook.url, 'trust-only': 'true' });
  await world.soon(() => expect(world.health().status).toBe('True'));
  expect(hook.calls).toEqual([]);
  world.clock.advance(REHEARSAL);
  await world.soon(() => expect(hook.calls).toHaveLength(1));
});

test.concurrent.for(['{', '{"uid":"another pod","credentials":[]}'])(
  'a record that an editor sets to %s is written anew',
  async (text, t) => {
    const world = await startClass(t.onTestFinished);
    const { pod } = await world.startPod('web');
    await world.soon(() => expect(world.health().status).toBe('True'));
    const [stored] = world.rig.cluster.list(PODS);
    const annotations = { ...pod.metadata.annotations, 'podtls.io/record': text };
    world.rig.cluster.put(PODS, { ...stored, metadata: { ...stored.metadata, annotations } });
    world.clock.advance(MINUTE);
    await world.soon(() =>
      expect([world.record()?.report?.certificate, world.health().status]).toEqual([expect.anything(), 'True']),
    );
  },
);

/** A client that has read the roots of its second files and not their key, and has a connection from before them. */
async function startConnectedClient(t, podIP, spec = {}) {
  const world = await startClass(t.onTestFinished);
  const port = await listen(
    createServer((socket) => socket.on('error', () => {}).resume()),
    t.onTestFinished,
  );
  const socket = connect({ port, host: '127.0.0.1', localAddress: podIP });
  t.onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  // A listener with the same port on another address does not make the connection an incoming one.
  const other = createServer().listen(socket.localPort, podIP.replace('127.0.', '127.1.'));
  t.onTestFinished(() => void other.close());
  await once(other, 'listening');
  const owner = world.putReplicaSet('web', 1);
  const pod = await world.startPod('web', {}, { owner, reads: ['tls.key', 'ca.crt'], podIPs: [podIP], spec });
  await world.renew(pod, REHEARSAL);
  pod.read('ca.crt');
  world.clock.advance(MINUTE);
  return { world, pod, socket };
}

test.concurrent.for([
  ['reads its key for the next one, and stays', '127.0.7.1', ['tls.key'], ['web']],
  ['reads no key for the next one, and is replaced', '127.0.7.2', [], []],
])(
  'a client that rereads its roots is left alone while it keeps a connection, then %s',
  async ([, ip, reads, left], t) => {
    const { world, pod, socket } = await startConnectedClient(t, ip);
    await world.soon(() => expect(world.record().report.rereads).toBe('on-connect'));
    for (let minutes = 0; minutes < 54; minutes += 3) {
      world.clock.advance(3 * MINUTE);
      const until = world.clock.now() + 1000;
      await world.soon(() => world.clock.now() > until);
    }
    await world.soon(() => expect(world.health()).toMatchObject({ status: 'Unknown', reason: 'AppNotObserved' }));

    socket.destroy();
    await once(socket, 'close');
    for (const file of reads) pod.read(file);
    await world.soon(() => reads.length === 0 || world.health().status === 'True');
    world.clock.advance(6 * MINUTE);
    await world.soon(() => expect(world.names()).toEqual(left));
  },
);

test.concurrent('an exec probe may be what rereads the roots, so a kept connection excuses no unread key', async (t) => {
  const containers = [{ name: 'app', image: 'app', readinessProbe: { exec: { command: ['curl'] } } }];
  const { world } = await startConnectedClient(t, '127.0.7.3', { containers });
  await world.soon(() => expect(world.health().reason).toBe('ReplacementPlanned'));
  world.clock.advance(47 * MINUTE);
  await world.soon(() => expect(world.names()).toEqual([]), 90_000);
});
