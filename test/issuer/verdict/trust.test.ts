import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { CONFIG_MAPS, PODS } from '../../../kube/resources.ts';
import { ROUTES } from '../../../shared/contract/protocol.ts';
import { LOCAL_IPS, listen, metric, newRoot, startHook } from '../../sidecar/app/app.ts';
import { eventually } from '../../support/rig.ts';
import { startClass } from '../../support/running-pods.ts';

const reasons = (rig, name) => rig.events(name).map(({ reason }) => reason);

/** A pod whose app serves mutual TLS. Its hook loads the new certificate, and the roots only if `app.rereads`. */
async function startServer(world, cleanUp, { annotations = {}, options = {} } = {}) {
  const server = createServer({ requestCert: true, ...options }, (socket) => socket.on('error', () => {}).resume());
  const app = { rereads: false, pod: undefined, ca: undefined, load };
  function load() {
    if (app.rereads || !app.ca) app.ca = app.pod.read('ca.crt');
    server.setSecureContext({ cert: app.pod.read('tls.crt'), key: app.pod.read('tls.key'), ca: app.ca });
  }
  const [port, hook] = [await listen(server, cleanUp), await startHook(cleanUp, load)];
  app.pod = await world.startPod('server', { reload: hook.url, 'verify-port': `${port}`, ...annotations });
  load();
  return app;
}

test.concurrent('only a reload, a watch or a restart counts, and the switch waits for the last of them', async (t) => {
  const world = await startClass(t.onTestFinished);
  const [good, failing] = [await startHook(t.onTestFinished), await startHook(t.onTestFinished)];
  failing.status = 500;
  await world.startPod('hook', { reload: good.url }, { reads: ['tls.key'] });
  await world.startPod('watcher', { 'on-trust-change': 'watched', 'trust-only': 'true' });
  await world.startPod('failing', { reload: failing.url, 'on-trust-change': 'reload' });
  await world.startPod('once', { reload: good.url, 'on-trust-change': 'none' });
  await world.soon(() => expect(world.ca()).toMatchObject({ stage: 'Steady', podsBehind: 0 }));

  await world.rotate();
  await world.startPod('later');
  await world.soon(() => expect(world.behind()).toEqual(['failing NotReloaded', 'once NotReloaded']));
  expect(['hook', 'watcher'].map((name) => world.record(name).trust)).toEqual(['seen', 'stated']);
  expect(await world.rig.registry.metrics()).toContain('podtls_pods_behind{class="default"} 2');
  const [, next] = world.ca().roots;
  await world.soon(() =>
    expect(world.rig.events('once')).toMatchObject([
      { reason: 'TrustStale', message: expect.stringMatching(`fail from ${next.signsFrom}.*Fix: restart the pod`) },
    ]),
  );
  expect(reasons(world.rig, 'hook')).toEqual([]);

  world.outlastLeaves();
  failing.status = 200;
  await world.soon(() => expect(world.behind()).toEqual(['once NotReloaded']));
  expect(world.ca().stage).toBe('Waiting');
  world.markStarted('once');
  await world.soon(() => expect(world.ca()).toMatchObject({ stage: 'Retiring', podsBehind: 0 }));
  await world.soon(() => expect(reasons(world.rig, 'once')).toEqual([]));
});

test.concurrent('a pod that is cut off stays behind, and a restarted sidecar remembers what its app has loaded', async (t) => {
  const world = await startClass(t.onTestFinished);
  const hook = await startHook(t.onTestFinished);
  const pod = await world.startPod('web', { reload: hook.url, 'on-trust-change': 'reload' });
  const stale = await world.startPod('stale');
  await pod.stopSidecar();
  await world.rotate();
  await world.soon(() => expect(world.behind()).toEqual(['stale NotReloaded', 'web NotReported']));

  await stale.stopSidecar();
  for (const each of [stale, pod]) each.startSidecar({ podIPs: LOCAL_IPS, clock: world.clock });
  await world.soon(() => expect(world.behind()).toEqual(['stale NotReloaded']));
});

test.concurrent('a pod with mode: once is behind until it ends, and is not sent to a sidecar for the fix', async (t) => {
  const world = await startClass(t.onTestFinished);
  const { pod } = await world.rig.createPod({ name: 'job', annotations: { mode: 'once' } });
  const status = {
    initContainerStatuses: [{ name: 'podtls', state: { terminated: { exitCode: 0 } } }],
    containerStatuses: [{ name: 'app', state: { running: { startedAt: new Date() } } }],
  };
  world.rig.cluster.put(PODS, { ...pod, status });
  await world.rotate();
  await world.soon(() => expect(world.behind()).toEqual(['job WrittenOnce']));
  await world.soon(() =>
    expect(world.rig.events('job')).toMatchObject([
      { reason: 'TrustStale', message: expect.stringMatching('mode: once.*Fix: let the pod finish') },
    ]),
  );

  world.rig.cluster.put(PODS, { ...pod, status: { ...status, phase: 'Succeeded' } });
  await world.soon(() => expect(world.behind()).toEqual([]));
});

async function startFoundOut(cleanUp) {
  const world = await startClass(cleanUp);
  const app = await startServer(world, cleanUp);
  await world.rotate();
  await world.soon(() => expect(world.behind()).toEqual(['server Rejected']));
  expect(await metric(app.pod, 'podtls_trust_probe', 'rejected')).toBe(1);
  return { world, app };
}

test.concurrent('the trust check finds out a hook that ignores the roots, and sees the app catch up', async (t) => {
  const { world, app } = await startFoundOut(t.onTestFinished);
  app.rereads = true;
  app.load();
  await world.soon(() => expect(world.behind()).toEqual([]), 120_000);
  expect(await metric(app.pod, 'podtls_trust_probe', 'trusted')).toBe(1);
});

test.concurrent('after a forced switch the pod is still behind, and is told that it fails now', async (t) => {
  const { world } = await startFoundOut(t.onTestFinished);
  world.putClass({ 'podtls.io/force-switch': world.ca().roots[1].id });
  world.outlastLeaves();
  const stale = () => world.rig.events('server').filter(({ reason }) => reason === 'TrustStale');
  await world.soon(() =>
    expect(stale()).toMatchObject([{ message: expect.stringContaining('connections fail with') }]),
  );
  await world.soon(() => expect(world.ca()).toMatchObject({ stage: 'Retiring', podsBehind: 1 }));
});

test.concurrent.for([
  ['checks clients', true, [], 'trusted'],
  ['accepts anyone', false, ['server NotReloaded'], 'unknown'],
])('an app with no other evidence that %s', async ([, rejectUnauthorized, behind, result], t) => {
  const world = await startClass(t.onTestFinished);
  const app = await startServer(world, t.onTestFinished, {
    annotations: { 'on-trust-change': 'none' },
    options: { rejectUnauthorized },
  });
  app.rereads = true;
  await world.rotate();
  await eventually(async () => expect(await metric(app.pod, 'podtls_trust_probe', result)).toBe(1));
  await world.soon(() => expect(world.behind()).toEqual(behind));
  expect(world.rig.log().filter(({ probeRoot }) => probeRoot)[0]).toMatchObject({
    audit: true,
    probeRoot: world.ca().roots[1].id,
  });
});

test.concurrent('a pod is evicted for a root that it lacks, but not for one that it started with and rejects', async (t) => {
  const world = await startClass(t.onTestFinished, { settings: { eviction: true } });
  await startServer(world, t.onTestFinished, { annotations: { 'on-trust-change': 'evict' } });
  await world.startPod('client', { 'on-trust-change': 'evict', 'trust-only': 'true' });
  world.markStarted('server', world.clock.now() + 60_000);
  await world.rotate();
  await world.soon(() => expect(reasons(world.rig, 'client')).toContain('EvictedForTrust'));
  await world.soon(() => expect(reasons(world.rig, 'server')).toContain('TrustStale'));
  await world.soon(() => expect(world.behind()).toEqual(['server RejectedSinceStart']));
  expect(world.rig.cluster.list(PODS).map(({ metadata }) => metadata.name)).toEqual(['server']);
});

test.concurrent.for([
  ['it reads ca.crt again', ['tls.key', 'ca.crt'], ['tls.key', 'ca.crt'], {}, 'seen'],
  ['it reads only its key again, as Mosquitto does', ['tls.key', 'ca.crt'], ['tls.key'], {}, 'NotReloaded'],
  ['it does so, and states that it reloads its roots', ['ca.crt'], [], { 'on-trust-change': 'reload' }, 'NotReloaded'],
  ['no read is ever seen', [], [], {}, 'NotReloaded'],
  ['no read is seen, and it states that it reloads its roots', [], [], { 'on-trust-change': 'reload' }, 'stated'],
  [
    'it keeps the system roots that it started with',
    ['ca.crt', 'system-ca.crt'],
    ['ca.crt'],
    { 'system-trust': 'true' },
    'NotReloaded',
  ],
])('after a hook that succeeds, where %s', async ([, reads, rereads, annotations, verdict], t) => {
  const world = await startClass(t.onTestFinished);
  const hook = await startHook(t.onTestFinished, () => rereads.map((file) => pod.read(file)));
  const pod = await world.startPod('web', { reload: hook.url, ...annotations }, { reads });
  await world.rotate();
  await world.soon(() =>
    expect(world.record()).toMatchObject({ report: { trust: { reloaded: true } }, trust: verdict }),
  );
  await world.soon(() => expect(world.behind()).toEqual(verdict === 'NotReloaded' ? ['web NotReloaded'] : []));
});

test.concurrent('a reload is no evidence for a second container', async (t) => {
  const world = await startClass(t.onTestFinished);
  const hook = await startHook(t.onTestFinished, () => pod.read('ca.crt'));
  const spec = { containers: ['app', 'agent'].map((name) => ({ name, image: 'app' })) };
  const pod = await world.startPod('web', { reload: hook.url }, { spec, reads: ['ca.crt'] });
  await world.rotate();
  await world.soon(() =>
    expect(world.record()).toMatchObject({ report: { trust: { read: 'again', reloaded: true } } }),
  );
  expect(world.record().trust).toBe('NotReloaded');
});

test.concurrent('a restart counts only once the app reads the roots, which an init container may have copied', async (t) => {
  const world = await startClass(t.onTestFinished);
  const spec = { initContainers: [{ name: 'copy', image: 'app' }] };
  const pod = await world.startPod('web', { 'trust-only': 'true' }, { spec, reads: ['ca.crt'] });
  await world.rotate();
  await world.soon(() => expect(world.health().message).toContain('it has not read ca.crt again'));
  world.markStarted('web');
  world.outlastLeaves();
  const until = world.clock.now() + 10_000;
  await world.soon(() => world.clock.now() > until);
  await world.soon(() => expect([world.behind(), world.ca().stage]).toEqual([['web NotReloaded'], 'Waiting']));
  pod.read('ca.crt');
  await world.soon(() => expect(world.ca()).toMatchObject({ stage: 'Retiring', podsBehind: 0 }));
});

test.concurrent('a pod that is cut off stays behind while its app is down', async (t) => {
  const world = await startClass(t.onTestFinished);
  await (await world.startPod('web')).stopSidecar();
  await world.rotate();
  const [pod] = world.rig.cluster.list(PODS);
  const containerStatuses = [{ name: 'app', restartCount: 1, state: { waiting: {} } }];
  world.rig.cluster.put(PODS, { ...pod, status: { ...pod.status, containerStatuses } });
  world.outlastLeaves();
  await world.soon(() => expect(world.record()?.trust).toBe('NotReported'));
  expect([world.behind(), world.ca().stage]).toEqual([['web NotReported'], 'Waiting']);
});

test.concurrent('a root in additionalTrust is tracked too, until it is taken out again', async (t) => {
  const world = await startClass(t.onTestFinished);
  await world.startPod('watcher', { 'on-trust-change': 'watched' });
  await world.startPod('once');
  world.rig.cluster.put(CONFIG_MAPS, {
    metadata: { namespace: 'podtls', name: 'more' },
    data: { 'ca.crt': await newRoot('Corp') },
  });
  world.putClass({}, { additionalTrust: [{ configMapName: 'more' }] });
  await world.soon(() => expect(world.behind()).toEqual(['once NotReloaded']));
  await world.soon(() =>
    expect(world.rig.events('once')[0].message).toContain('once a peer has a certificate under that root'),
  );
  world.putClass();
  await world.soon(() => expect(world.ca().podsBehind).toBe(0));
});

test.concurrent('a namespace that the class does not serve holds up nothing', async (t) => {
  const world = await startClass(t.onTestFinished, { spec: { namespaceSelector: { matchLabels: { team: 'a' } } } });
  world.rig.putNamespace('shop', { team: 'a' });
  await world.startPod('web');
  await world.rotate();
  await world.soon(() => expect(world.ca().podsBehind).toBe(1));
  world.rig.putNamespace('shop');
  world.outlastLeaves();
  await world.soon(() => expect(world.ca().stage).toBe('Retiring'));
});

test.concurrent('a root that does not sign yet gives no server certificate, and no other root is offered', async (t) => {
  const world = await startClass(t.onTestFinished);
  const pod = await world.startPod('web');
  await world.rotate();
  const ask = async (fields) => {
    const request = { ...pod.config.credentials[0].request, ...fields };
    return (await world.rig.call(ROUTES.credential, pod, { request, podIPs: [] })).body;
  };
  expect(await ask({ probeRoot: world.ca().roots[1].id })).toMatchObject({
    code: 'MalformedRequest',
    message: expect.stringContaining('client alone'),
  });
  expect(await ask({ probeRoot: 'ffffffffffffffff', usages: ['client'] })).toMatchObject({ code: 'ClassNotReady' });
});
