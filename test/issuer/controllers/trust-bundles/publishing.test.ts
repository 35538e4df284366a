/** Whatever a namespace does to its podtls-trust, and however large a bundle is, nobody else notices. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { trimTrustConfigMap } from '../../../../issuer/cache/trust-config-map.ts';
import { ApiError } from '../../../../kube/cluster.ts';
import { CONFIG_MAPS } from '../../../../kube/resources.ts';
import { installedCluster } from '../../../../rig/local-podtls.ts';
import { serveApi } from '../../../cli/stand-in-api.ts';
import { eventually, startRig } from '../../../support/rig.ts';
import { bundleOf, conditionOf, rootsIn, statusOf, trustOf } from './support.ts';

const ROTATE = { annotations: { 'podtls.io/rotate': '1' } };
const never = () => new Promise(() => {});

/** `answer` stands in for the API server in the namespaces whose names start with "bad". */
async function startWith(answer, cleanUp?) {
  const cluster = installedCluster();
  const tenant = { answer, writes: 0 };
  cluster.intercept('apply', async (proceed, _resource, object) => {
    if (Object.values(object.data).join('').length > 2 ** 20) throw new ApiError(422, 'Too long');
    if (!tenant.answer || !object.metadata.namespace.startsWith('bad')) return proceed();
    tenant.writes++;
    return tenant.answer(cluster, object);
  });
  const rig = await startRig({ cluster }, cleanUp);
  await eventually(() => expect(rootsIn(trustOf(rig)['ca.crt'])).toBe(1));
  return { ...rig, tenant };
}

function undo(cluster, object) {
  const flipped = object.metadata.labels['podtls.io/shared-trust'] ? {} : { 'podtls.io/shared-trust': 'true' };
  cluster.put(CONFIG_MAPS, object);
  cluster.put(CONFIG_MAPS, {
    metadata: { ...object.metadata, labels: flipped },
    data: { 'ca.crt': `${Math.random()}` },
  });
}

test.concurrent.for([
  ['answers 500', () => Promise.reject(new ApiError(500, `too large ${'x'.repeat(100_000)}`)), /500: too large/],
  ['is immutable', () => Promise.reject(new ApiError(422, 'field is immutable')), /immutable/],
  ['breaks the connection', () => Promise.reject(new Error('socket hang up')), /hang up/],
  ['never answers', never, /has not answered/],
  ['is rewritten at once', undo, /undoes each write/],
])('a podtls-trust that %s is named, and the rotation goes on', async ([, answer, cause], { onTestFinished }) => {
  const rig = await startWith(answer, onTestFinished);
  rig.putNamespace('bad');
  rig.putClass('default', {}, ROTATE);
  await rig.clock.advanceUntil(() => expect(statusOf(rig).ca.stage).toBe('Waiting'));
  const { message, ...condition } = await rig.clock.advanceUntil(() => {
    expect(conditionOf(rig, 'TrustPublished').message).toMatch(cause);
    return conditionOf(rig, 'TrustPublished');
  });
  expect(condition).toMatchObject({ status: 'False', reason: 'NamespaceRefuses' });
  expect(message).toContain('the namespace bad (');
  expect(message.length).toBeLessThan(500);
  expect(conditionOf(rig, 'Ready').status).toBe('True');
  expect(await rig.registry.metrics()).toContain('podtls_trust_unpublished_namespaces{class="default"} 1');
  expect(await rig.registry.metrics()).toContain('podtls_class_warnings{class="default"} 1');
  expect(rootsIn(trustOf(rig)['ca.crt'])).toBe(2);
  expect(rig.tenant.writes).toBeLessThan(12);
  if (answer === never) return;

  rig.tenant.answer = undefined;
  await rig.clock.advanceUntil(() => expect(conditionOf(rig, 'TrustPublished')).toBeUndefined());
  expect(trustOf(rig, 'bad')).toEqual(trustOf(rig));
});

test('a rotation waits a moment for writes that hang, other namespaces do not, and status fails', async () => {
  const rig = await startWith(never);
  for (let index = 0; index < 12; index++) rig.putNamespace(`bad-${index}`);
  await eventually(() => expect(rig.tenant.writes).toBe(12));
  rig.putClass('default', {}, ROTATE);
  rig.putNamespace('later');
  await eventually(() => expect(rootsIn(trustOf(rig, 'later')['ca.crt'])).toBe(2));
  await rig.clock.advanceUntil(() => expect(conditionOf(rig, 'TrustPublished').message).toMatch(/bad-0 .* and 2 more/));
  const { code, stdout } = await (await serveApi(rig.cluster)).run('status');
  expect([code, stdout]).toEqual([1, expect.stringMatching(/class default: .*bad-0/)]);
});

test('a root is not published while a write is on its way', async () => {
  const rig = await startWith(undefined);
  rig.putNamespace('bad');
  await eventually(() => expect(trustOf(rig, 'bad')).toEqual(trustOf(rig)));
  let stage: string;
  rig.tenant.answer = async (cluster, object) => {
    await sleep(300);
    stage = statusOf(rig).ca.stage;
    cluster.put(CONFIG_MAPS, object);
  };
  rig.putClass('default', {}, ROTATE);
  await eventually(() => expect(statusOf(rig).ca.stage).toBe('Waiting'));
  expect(stage).toBe('Publishing');
});

test("keys that are someone else's cost one write, and little memory", async () => {
  const foreign = { 'class.invented.crt': 'x', notes: 'y' };
  const rig = await startWith((cluster, object) =>
    cluster.put(CONFIG_MAPS, { ...object, data: { ...object.data, ...foreign } }),
  );
  rig.putNamespace('bad');
  await sleep(1500);
  expect([rig.tenant.writes, conditionOf(rig, 'TrustPublished')]).toEqual([1, undefined]);

  const data = Object.fromEntries(Array.from({ length: 20_000 }, (_, at) => [`class.c${at}.crt`, 'x'.repeat(50)]));
  expect(JSON.stringify([...trimTrustConfigMap({ data }).keys]).length).toBeLessThan(50_000);
});

test('a bundle that does not fit is left out, says so, and holds up only its own rotation', async () => {
  const rig = await startWith(undefined);
  const putRoots = (name, bytes) =>
    rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: rig.namespace, name }, data: { 'ca.crt': bundleOf(bytes) } });
  const spec = { additionalTrust: [{ configMapName: 'public' }] };
  putRoots('public', 220_000);
  for (const name of ['e', 'd', 'c', 'b']) {
    rig.putClass(name, spec);
    await eventually(() => expect(trustOf(rig)).toHaveProperty([`class.${name}.crt`]));
  }
  rig.putClass('a', spec);
  await eventually(() => expect(conditionOf(rig, 'TrustPublished', 'a').reason).toBe('BundleTooLarge'));
  rig.putClass('a', spec, ROTATE);
  rig.putClass('b', spec, ROTATE);
  rig.putClass('small');
  rig.putNamespace('later');
  await eventually(() => {
    expect(statusOf(rig, 'b').ca.stage).toBe('Waiting');
    expect(trustOf(rig, 'later')).toEqual(trustOf(rig));
    expect(Object.keys(trustOf(rig)).join()).toContain('small');
  });
  expect(trustOf(rig)).not.toHaveProperty(['class.a.crt']);
  expect(statusOf(rig, 'a').ca.stage).toBe('Publishing');
  for (const name of ['b', 'c', 'd', 'e', 'small', 'default']) expect(statusOf(rig, name).conditions).toHaveLength(1);
  expect((await rig.startPod({ annotations: { class: 'a' } })).read('ca.crt').length).toBeGreaterThan(220_000);

  rig.putClass('a', {}, ROTATE);
  await eventually(() => expect(statusOf(rig, 'a')).toMatchObject({ ca: { stage: 'Waiting' }, conditions: [{}] }));
});

test("a replica's late write does not push out a large bundle that another has placed", async () => {
  const rig = await startWith(undefined);
  rig.putNamespace('bad');
  await eventually(() => expect(trustOf(rig, 'bad')).toEqual(trustOf(rig)));
  const pem = bundleOf(500_000);
  rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: rig.namespace, name: 'public' }, data: { 'ca.crt': pem } });
  const spec = { additionalTrust: [{ configMapName: 'public' }] };
  rig.putClass('a', spec);
  await eventually(() => expect(trustOf(rig, 'bad')).toHaveProperty(['class.a.crt']));
  const [placed] = rig.cluster.list(CONFIG_MAPS, { namespace: 'bad' });
  const { 'class.a.crt': bundle, ...others } = placed.data;

  // The room is free for a moment, and another replica gives it to "b" while this one's write for "a" is on its way.
  let isRaced = false;
  rig.putClass('b', spec);
  await eventually(() => expect(conditionOf(rig, 'TrustPublished', 'b').reason).toBe('BundleTooLarge'));
  rig.cluster.intercept('apply', async (proceed, _resource, { metadata }) => {
    if (metadata.namespace !== 'bad' || isRaced) return proceed();
    isRaced = true;
    rig.cluster.put(CONFIG_MAPS, { ...placed, data: { ...others, 'class.b.crt': bundle } });
    return proceed();
  });
  rig.cluster.put(CONFIG_MAPS, { ...placed, data: others });
  await rig.clock.advanceUntil(() =>
    expect(conditionOf(rig, 'TrustPublished', 'a').message).toMatch(/too large.* bad/),
  );
  expect(Object.keys(trustOf(rig, 'bad')).filter((key) => /class\.[ab]\./.test(key))).toEqual(['class.b.crt']);
});

test('a pod gets a bundle that is larger than any ConfigMap', async () => {
  const rig = await startWith(undefined);
  const parts = { one: bundleOf(700_000), two: bundleOf(700_000) };
  for (const [name, pem] of Object.entries(parts))
    rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: rig.namespace, name }, data: { 'ca.crt': pem } });
  rig.putClass('huge', { additionalTrust: [{ configMapName: 'one' }, { configMapName: 'two' }] });
  const pod = await rig.startPod({ annotations: { class: 'huge' } });
  expect(pod.read('ca.crt').endsWith(parts.one + parts.two)).toBe(true);
});
