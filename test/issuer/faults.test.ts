/** Each fault stops what it must, and shows in an Event, in a metric and in the podtls command. */
import { expect, test } from 'vitest';
import { ApiError } from '../../kube/cluster.ts';
import { CLASSES, DEPLOYMENTS, EVENTS, PODS, SECRETS } from '../../kube/resources.ts';
import { installedCluster } from '../../rig/local-podtls.ts';
import { serveApi } from '../cli/stand-in-api.ts';
import { ASK, metric, podWithIPs, withSilentWatches } from '../support/calls.ts';
import { opensslCsr } from '../support/csr.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../support/rig.ts';

const WEB = { namespace: NAMESPACE, name: 'web' };

async function setUp(options = {}) {
  const cluster = installedCluster();
  for (const name of ['podtls-issuer', 'podtls-webhook']) {
    const spec = { replicas: 2, template: {} };
    cluster.put(DEPLOYMENTS, { metadata: { namespace: 'podtls', name }, spec, status: { readyReplicas: 2 } });
  }
  const silent = withSilentWatches(cluster);
  const clock = testClock();
  const rig = await startRig({ cluster, clock, ...options });
  const pod = await podWithIPs(rig);
  const [stored] = cluster.list(PODS);
  const initContainerStatuses = [{ name: 'podtls', started: true }];
  cluster.put(PODS, { ...stored, status: { ...stored.status, initContainerStatuses } });

  const offer = (call = {}) => rig.call('/v1/offer', pod, { ...ASK, ...call });
  const [subject] = (await offer({ waitSeconds: 10 })).body.grant.subjects;
  const sign = (call = {}) =>
    rig.call('/v1/credential', pod, { ...ASK, csrs: [{ csr: opensslCsr(subject) }], ...call });
  const messages = (reason) => cluster.list(EVENTS).flatMap((event) => (event.reason === reason ? event.message : []));
  return { rig, cluster, clock, silent, pod, offer, sign, messages, api: await serveApi(cluster) };
}

test.for(['*', 'credentialclasses', 'namespaces', 'services', 'nodes', 'secrets'])(
  'with the watch of %s silent, the issuer refuses and turns unready, and recovers by itself',
  async (plural) => {
    const { rig, cluster, clock, silent, offer, sign, messages } = await setUp();
    silent.add(plural);
    clock.offset = 125_000;
    for (const { status, body } of [await offer(), await sign()])
      expect([status, body.message]).toEqual([503, expect.stringMatching(/view of \w+ is over 120s old/)]);
    expect(rig.isReady()).toBe(false);
    await clock.advanceUntil(() => expect(messages('IssuerFault').join()).toMatch(/^CacheStale at .*gone silent/));
    expect(await metric(rig, 'podtls_faults', { kind: 'CacheStale' })).toBeGreaterThan(0);

    await cluster.delete(CLASSES, { name: 'default' });
    silent.clear();
    await clock.advanceUntil(async () => expect((await offer()).body.code).toBe('ClassNotFound'));
    expect(rig.isReady()).toBe(true);
    await clock.advanceUntil(() => expect(messages('IssuerFault')).toEqual([]));
  },
);

test('past the age limit of the cache of pods, a pod is read from the API server', async () => {
  const { cluster, clock, silent, sign } = await setUp();
  silent.add('pods');
  clock.offset = 61_000;
  expect((await sign()).status).toBe(200);
  await cluster.delete(PODS, WEB);
  expect((await sign()).body.code).toBe('PodGone');
});

test('a rotation does not switch on a stale view of the pods', async () => {
  const { rig, cluster, clock, silent } = await setUp();
  await cluster.delete(PODS, WEB);
  const stage = () => cluster.list(CLASSES)[0].status?.ca?.stage;
  const edit = (annotations) =>
    rig.putClass(
      'default',
      { lifetime: { default: '5m', max: '5m' } },
      { annotations: { 'podtls.io/rotate': 'now', ...annotations } },
    );
  edit({});
  await eventually(() => expect(stage()).toBe('Waiting'));
  silent.add('pods');
  clock.offset = 8 * 86_400_000;
  edit({ touched: 'yes' });
  await eventually(() => expect(cluster.list(CLASSES)[0].status?.ca).toBeDefined());
  expect(cluster.list(CLASSES)[0].status.ca).not.toHaveProperty('podsBehind');
  expect(stage()).toBe('Waiting');

  silent.clear();
  await eventually(() => expect(stage()).not.toBe('Waiting'), { timeout: 45_000 });
});

test('the count of pods that are behind returns with the cache of pods, before the next resync', async () => {
  const { rig, cluster, clock, silent } = await setUp();
  const [pod] = cluster.list(PODS);
  const containerStatuses = [{ name: 'app', state: { running: { startedAt: new Date(clock.now() - 600_000) } } }];
  cluster.put(PODS, { ...pod, status: { ...pod.status, containerStatuses } });
  const ca = () => cluster.list(CLASSES)[0].status?.ca;
  const edit = (annotations) =>
    rig.putClass('default', {}, { annotations: { 'podtls.io/rotate': 'now', ...annotations } });
  edit({});
  await eventually(() => expect(ca()).toMatchObject({ stage: 'Waiting', podsBehind: 1 }));
  silent.add('pods');
  clock.offset = 125_000;
  edit({ touched: 'yes' });
  await eventually(() => expect(Object.keys(ca())).not.toContain('podsBehind'));

  silent.clear();
  await eventually(() => expect(ca().podsBehind).toBe(1), { timeout: 20_000 });
});

test('a bug in a handler gives a 500, its stack, a metric and a fault', async () => {
  const { rig, cluster, api, messages } = await setUp();
  // A pod that is in no cache is read from the API server.
  const { pod } = await podWithIPs(rig, 'other');
  const token = cluster.tokenFor(pod, 'podtls.io/issuer');
  await cluster.delete(PODS, pod.metadata);
  cluster.intercept('get', (proceed, resource) => (resource === PODS ? undefined.field : proceed()));
  const { status, body } = await rig.call('/v1/offer', token, ASK);
  expect([status, body.code]).toEqual([500, 'InternalError']);
  expect(rig.log().find(({ level }) => level === 'error').stack).toMatch(/^TypeError.*faults\.test\.ts/s);
  expect(await metric(rig, 'podtls_call_errors_total', { code: 'InternalError' })).toBe(1);
  await rig.clock.advanceUntil(() => expect(messages('IssuerFault')).toHaveLength(1));
  expect(await api.run('status')).toMatchObject({ code: 1, stdout: expect.stringContaining('InternalError at') });

  cluster.intercept('get', () => Promise.reject(Object.assign(new Error('refused'), { code: 'ECONNREFUSED' })));
  expect((await rig.call('/v1/offer', token, ASK)).status).toBe(503);
});

test('a task that keeps failing is a fault until it succeeds', async () => {
  const { rig, cluster, api, messages } = await setUp();
  const recover = cluster.intercept('create', (proceed, resource) =>
    resource === SECRETS ? Promise.reject(new ApiError(403, 'exceeded quota')) : proceed(),
  );
  await cluster.delete(SECRETS, { namespace: 'podtls', name: 'podtls-webhook-tls' });
  await rig.clock.advanceUntil(() =>
    expect(messages('IssuerFault').join()).toMatch(/ReconcileFailing.*serving.*exceeded quota/),
  );
  expect(await metric(rig, 'podtls_faults', { kind: 'ReconcileFailing' })).toBe(1);
  expect((await api.run('status')).code).toBe(1);

  recover();
  await rig.clock.advanceUntil(() => expect(messages('IssuerFault')).toEqual([]));
  expect((await api.run('status')).code).toBe(0);
});

test("a signer's refusal of renewals shows in explain and status until one succeeds", async () => {
  const { rig, cluster, api, offer, sign, messages } = await setUp({ settings: { certManager: true } });
  rig.putClass('default', { source: { certManager: { issuerRef: { name: 'corp' } } } });
  cluster.intercept('create', (proceed, resource) =>
    resource.kind === 'CertificateRequest' ? Promise.reject(new ApiError(403, 'policy says no')) : proceed(),
  );
  await eventually(async () => expect((await sign({ renewal: true })).body.code).toBe('SignerFailed'));
  expect((await offer({ renewal: true })).status).toBe(200);

  await rig.clock.advanceUntil(() =>
    expect(messages('RenewalRefused')).toEqual([expect.stringMatching(/SignerFailed.*says no/)]),
  );
  expect(await metric(rig, 'podtls_refused_renewals', { reason: 'SignerFailed' })).toBe(1);
  for (const command of [['explain', 'web'], ['status']])
    expect(await api.run(...command)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/RenewalRefused.*says no/),
    });

  rig.putClass('default');
  await eventually(async () => expect((await sign({ renewal: true })).status).toBe(200));
  await rig.clock.advanceUntil(() => expect(messages('RenewalRefused')).toEqual([]));
  expect((await api.json('explain', 'web')).state).toBe('Ready');
});

test('a refused offer for a running pod shows too, and ends when any replica grants one', async () => {
  const { rig, cluster, pod, offer, messages } = await setUp();
  await cluster.delete(CLASSES, { name: 'default' });
  await eventually(async () => expect((await offer({ renewal: true })).body.code).toBe('ClassNotFound'));
  await rig.clock.advanceUntil(() =>
    expect(messages('RenewalRefused')).toEqual([expect.stringContaining('ClassNotFound')]),
  );
  rig.putClass('default');
  const other = await startRig({ cluster });
  await eventually(async () =>
    expect((await other.call('/v1/offer', pod, { ...ASK, renewal: true })).status).toBe(200),
  );
  await rig.clock.advanceUntil(() => expect(messages('RenewalRefused')).toEqual([]));
  expect(await metric(rig, 'podtls_refused_renewals')).toBe(0);
});

test('a class that is not ready shows in a metric', async () => {
  const { rig } = await setUp();
  rig.putClass('broken', { lifetime: { default: 'soon' } });
  await eventually(async () => expect(await rig.registry.metrics()).toContain('podtls_class_ready{class="broken"} 0'));
  expect(await metric(rig, 'podtls_class_ready', { class: 'default' })).toBe(1);
});

test.for(['warn', 'silent'])('the audit log is written at the log level %s', async (logLevel) => {
  const { rig, sign } = await setUp({ logLevel });
  await sign();
  expect(rig.log()).toMatchObject([{ audit: true, pod: 'web', msg: 'certificate issued' }]);
});
