/** The one way to replace a pod, and each of its guards. */
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { ApiError } from '../../../../kube/cluster.ts';
import { DEPLOYMENTS, SERVICES } from '../../../../kube/resources.ts';
import { ROUTES } from '../../../../shared/contract/protocol.ts';
import { LOCAL_IPS, listen, reissue } from '../../../sidecar/app/app.ts';
import { NAMESPACE } from '../../../support/rig.ts';
import { startClass } from '../../../support/running-pods.ts';

const MINUTE = 60_000;
const EVICT = { reload: 'evict' };

/** Pods whose apps read their key once, just before the time at which the last of them is due. */
async function startStale(cleanUp, pods, options = {}) {
  const world = await startClass(cleanUp, options);
  for (const [name, { annotations, ...more }] of Object.entries(pods(world)))
    await world.startPod(name, annotations, { reads: ['tls.key'], ...more });
  await world.soon(() => world.names().every((name) => world.health(name) !== undefined));
  world.clock.advance(41 * MINUTE);
  await world.soon(
    () =>
      world
        .names()
        .every((name) => world.record(name).report.holds.serial !== world.record(name).report.certificate.serial),
    90_000,
  );
  return { ...world, becomeDue: () => world.clock.advance(7 * MINUTE) };
}

const blockedBy = (world, name, cause) =>
  world.soon(() =>
    expect(world.record(name).problems).toContainEqual({
      reason: 'EvictionBlocked',
      message: expect.stringContaining(cause),
    }),
  );

test.concurrent("a pod is evicted near its first certificate's expiry, and not for a gained name", async (t) => {
  const world = await startClass(t.onTestFinished);
  const pod = await world.startPod('web', EVICT);
  await reissue(world.rig, pod, 'a');
  world.clock.advance(30 * MINUTE);
  await reissue(world.rig, pod, 'b');
  await world.soon(() => expect(world.health()).toMatchObject({ status: 'True', reason: 'ReplacementPlanned' }));

  // A restarted sidecar still knows which certificate the app started with.
  await pod.stopSidecar();
  pod.startSidecar({ podIPs: LOCAL_IPS, clock: world.clock });
  world.clock.advance(18 * MINUTE);
  await world.soon(() => expect(world.reasons()).toContain('EvictedForRenewal'));
  expect(world.names()).toEqual([]);
});

test.concurrent('by default it replaces a pod of a controller, and spares and announces the others', async (t) => {
  const world = await startStale(t.onTestFinished, ({ putReplicaSet }) => ({
    web: { owner: putReplicaSet('web', 1) },
    memory: { owner: putReplicaSet('memory', 1), spec: { volumes: [{ name: 'tmp', emptyDir: { medium: 'Memory' } }] } },
    bare: {},
    job: { owner: { apiVersion: 'batch/v1', kind: 'Job', name: 'job', uid: 'job', controller: true } },
    data: { owner: putReplicaSet('data', 1), spec: { volumes: [{ name: 'data', emptyDir: {} }] } },
    pinned: {
      owner: putReplicaSet('pinned', 1),
      annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' },
    },
    busy: { owner: putReplicaSet('busy', 1), annotations: { 'karpenter.sh/do-not-disrupt': 'true' } },
    never: { owner: putReplicaSet('never', 1), annotations: { reload: 'none' } },
  }));
  world.becomeDue();
  const spared = ['bare', 'job', 'data', 'pinned', 'busy', 'never'];
  await world.soon(() => expect(world.names()).toEqual(spared));
  await world.soon(() =>
    expect(spared.map((name) => world.health(name).reason)).toEqual(spared.map(() => 'FilesNotReread')),
  );
});

test.concurrent('where eviction is off, a pod that asks for it is refused, and auto only announces', async (t) => {
  const pods = ({ putReplicaSet }) => ({ web: { owner: putReplicaSet('web', 1) } });
  const world = await startStale(t.onTestFinished, pods, { settings: { eviction: false } });
  for (const annotations of [EVICT, { app: 'etcd' }])
    await expect(world.rig.createPod({ name: 'asking', annotations })).rejects.toThrow('eviction.enabled');
  world.becomeDue();
  await world.soon(() =>
    expect(world.health()).toMatchObject({ status: 'False', message: expect.stringContaining('eviction.enabled') }),
  );
});

test.concurrent.for([
  ['one controller', (putReplicaSet) => Array(2).fill(putReplicaSet('web', 2)), {}],
  ['one Service', (putReplicaSet) => ['a', 'b'].map((name) => putReplicaSet(name, 1)), { tier: 'front' }],
])('the pods of %s go in turn, however long a replacement takes', async ([, ownersBy, labels], t) => {
  const owners = {};
  const world = await startStale(t.onTestFinished, ({ rig, putReplicaSet }) => {
    rig.putService('front', { selector: { tier: 'front' } });
    [owners.a, owners.b] = ownersBy(putReplicaSet);
    return { a: { owner: owners.a, labels }, b: { owner: owners.b, labels } };
  });
  world.becomeDue();
  await world.soon(() => expect(world.names()).toHaveLength(1));
  const [left] = world.names();
  world.clock.advance(11 * MINUTE);
  await blockedBy(world, left, 'is not Ready yet');

  await world.startPod('new', {}, { owner: owners[left === 'a' ? 'b' : 'a'], labels, isReady: false });
  const until = world.clock.now() + 15_000;
  await world.soon(() => world.clock.now() > until);
  expect(world.names()).toEqual([left, 'new']);
  world.markStarted('new');
  await world.soon(() => expect(world.names()).toEqual(['new']), 90_000);
});

test.concurrent('a controller that is short already loses no pod, until it wants fewer', async (t) => {
  const world = await startStale(t.onTestFinished, ({ putReplicaSet }) => ({
    web: { owner: putReplicaSet('web', 2) },
  }));
  world.clock.advance(14 * MINUTE);
  await blockedBy(world, 'web', 'lacks a pod');
  world.putReplicaSet('web', 1);
  await world.soon(() => expect(world.names()).toEqual([]));
});

const setWebhook = ({ rig }, readyReplicas) =>
  rig.cluster.put(DEPLOYMENTS, {
    metadata: { namespace: 'podtls', name: 'podtls-webhook' },
    status: { readyReplicas },
  });

test.concurrent.for([
  [
    'webhook is not ready',
    (world) => {
      setWebhook(world, 0);
      return () => setWebhook(world, 1);
    },
  ],
  [
    'disruption budget',
    ({ rig }) =>
      rig.cluster.intercept('evict', () => Promise.reject(new ApiError(429, 'the disruption budget needs 1 pod'))),
  ],
  [
    'replacement would get no credentials',
    ({ rig }) => {
      void rig.cluster.delete(SERVICES, { namespace: NAMESPACE, name: 'needed' });
      return () => rig.putService('needed');
    },
  ],
])('a pod stays, and is unhealthy with the words "%s", until that ends', async ([cause, begin], t) => {
  const world = await startStale(t.onTestFinished, ({ rig, putReplicaSet }) => {
    rig.putService('needed');
    return { web: { owner: putReplicaSet('web', 1), annotations: { names: 'pod,service=needed' } } };
  });
  const end = begin(world);
  world.becomeDue();
  await blockedBy(world, 'web', cause);
  end();
  await world.soon(() => expect(world.names()).toEqual([]));
});

test.concurrent('one handshake just before the eviction saves an app that reads its key only for a handshake', async (t) => {
  const world = await startClass(t.onTestFinished);
  let handshakes = 0;
  const server = createServer((socket) => socket.on('error', () => {}).resume()).prependListener('connection', () => {
    handshakes++;
    server.setSecureContext({ cert: pod.read('tls.crt'), key: pod.read('tls.key') });
  });
  const ports = [{ containerPort: await listen(server, t.onTestFinished) }];
  const spec = { containers: [{ name: 'app', image: 'app', ports }] };
  const pod = await world.startPod('web', {}, { owner: world.putReplicaSet('web', 1), reads: ['tls.key'], spec });
  await world.renew(pod, 66_000);
  world.clock.advance(MINUTE);
  await world.soon(() => expect(world.health().reason).toBe('ReplacementPlanned'));
  await world.renew(pod, 40 * MINUTE);
  world.clock.advance(5 * MINUTE);
  await world.soon(() => expect(world.health().reason).toBe('CredentialsCurrent'), 90_000);
  expect([handshakes, world.record().report.holds.evidence]).toEqual([1, 'handshake']);
});

test.concurrent('a sidecar of 0.2.0 can ask for its eviction, but only for a credential that has reload: evict', async (t) => {
  const world = await startClass(t.onTestFinished);
  const pod = await world.startPod('web', { ...EVICT, 'peer.podtls.io/class': 'default' });
  await pod.stopSidecar();
  const ask = async (credential) => (await world.rig.call(ROUTES.eviction, pod, { credential })).body?.code;
  expect([await ask('other'), await ask('peer')]).toEqual(['MalformedRequest', 'MalformedRequest']);
  await ask('default');
  await world.soon(() => expect(world.reasons()).toContain('EvictedForRenewal'));
});
