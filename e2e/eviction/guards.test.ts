// Takes about 120 s.
/** No workload here has a disruption budget, so only podtls's own guards keep it up. */
import { expect, test } from 'vitest';
import { ROTATE_ANNOTATION } from '../../shared/contract/names.ts';
import { callIssuer, eventually, PODTLS_NAMESPACE, service, sharedCluster } from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';
import { healthOf, recordOf } from '../support/verdict.ts';
import { pastEvictionTime, startWorkload, TURNS } from './workload.ts';

const OPTIONS = { timeout: 500_000 };
const LIFETIME = '45s';
/** So that a replacement is not due itself before the test ends. */
const LONG_LIFETIME = { default: '1h', max: '1h' };

const unhealthy = (reason, message) => ({ status: 'False', reason, message: expect.stringMatching(message) });

/** Makes the namespace's eviction two hours older, which stands in for waiting that long. */
async function ageEviction({ cluster, name }) {
  const own = cluster.in(PODTLS_NAMESPACE);
  const { data } = await own.get('ConfigMap', 'podtls-evictions');
  const turns = Object.values<string>(data)
    .map((text) => JSON.parse(text))
    .filter(({ namespace }) => namespace === name);
  expect(turns).toHaveLength(1);
  const aged = JSON.stringify({ ...turns[0], at: turns[0].at - 7_200_000 });
  await own.patch('ConfigMap', 'podtls-evictions', { data: { [turns[0].uid]: aged } });
}

test.concurrent('under a full pod quota one pod goes, and the others wait until it is lifted', OPTIONS, async () => {
  const { name, ns, ca, behind } = await managedClass(await sharedCluster(), 'quota', '1h');
  const annotations = { 'podtls.io/class': name, 'podtls.io/on-trust-change': 'evict' };
  const web = await startWorkload(ns, 'web', annotations, { web: 3 });
  await ns.create({
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'full' },
    spec: { hard: { pods: '2' } },
  });
  await eventually(async () => expect((await ns.get('ResourceQuota', 'full')).status.used.pods).toBe('3'));

  await ns.cluster.patch('CredentialClass', name, { metadata: { annotations: { [ROTATE_ANNOTATION]: 'once' } } });
  await eventually(async () => expect(await ns.list('Pod')).toHaveLength(2), TURNS);
  await ageEviction(ns);
  const waiting = unhealthy('EvictionBlocked', /the replacement of pod web-\S+, which was evicted at .* is not Ready/);
  await eventually(async () => expect((await web.originals()).map(healthOf)).toMatchObject([waiting, waiting]));
  expect(await behind()).toHaveLength(2);
  expect((await ca()).stage).toBe('Waiting');

  await ns.delete('ResourceQuota', 'full');
  // Any change ends the pause that the ReplicaSet's controller makes after its failures.
  await ns.patch('Deployment', 'web', { metadata: { annotations: { quota: 'lifted' } } });
  await web.replaced();
  expect(web.fewestReady()).toBe(2);
  await eventually(async () => expect(await behind()).toEqual([]));
});

test.concurrent('no pod goes while its class is missing, and one at a time when it is back', OPTIONS, async () => {
  const cluster = await sharedCluster();
  const { name, ns } = await managedClass(cluster, 'missing', LIFETIME);
  const web = await startWorkload(ns, 'web', { 'podtls.io/class': name, 'podtls.io/reload': 'evict' }, { web: 4 });
  const { apiVersion, kind, spec } = await cluster.get('CredentialClass', name);

  await cluster.delete(kind, name);
  await pastEvictionTime(web.originals);
  const refused = unhealthy(expect.any(String), /is not being renewed \(ClassNotFound\)/);
  await eventually(async () => expect((await web.originals()).map(healthOf)).toMatchObject(Array(4).fill(refused)));

  await cluster.create({ apiVersion, kind, metadata: { name }, spec: { ...spec, lifetime: LONG_LIFETIME } });
  await web.replaced();
  expect(web.fewestReady()).toBe(3);
});

test.concurrent(
  'pods with mode: once stay while their class is invalid, and go when it is right',
  OPTIONS,
  async () => {
    const cluster = await sharedCluster();
    const { name, ns } = await managedClass(cluster, 'invalid', LIFETIME);
    const annotations = { 'podtls.io/class': name, 'podtls.io/mode': 'once', 'podtls.io/reload': 'evict' };
    const web = await startWorkload(ns, 'web', annotations, { web: 2 });

    await cluster.patch('CredentialClass', name, { spec: { commonName: '{podName}' } });
    await pastEvictionTime(web.originals);
    const blocked = unhealthy(expect.any(String), /a replacement would get no credentials.*commonName/);
    await eventually(async () => expect((await web.originals()).map(healthOf)).toMatchObject([blocked, blocked]));

    await cluster.patch('CredentialClass', name, { spec: { commonName: '{pod}', lifetime: LONG_LIFETIME } });
    await web.replaced();
    expect(web.fewestReady()).toBe(1);
  },
);

test.concurrent('three Deployments behind one Service take turns', OPTIONS, async () => {
  const cluster = await sharedCluster();
  const { name, ns } = await managedClass(cluster, 'service', LIFETIME);
  await ns.create(service('web', 8443, { selector: { workload: 'web' } }));
  const web = await startWorkload(ns, 'web', { 'podtls.io/class': name }, { a: 1, b: 1, c: 1 });

  await web.replaced();
  expect(web.fewestReady()).toBe(2);
  const times = (await ns.list('Event', { fieldSelector: 'reason=EvictedForRenewal' }))
    .map(({ firstTimestamp }) => Date.parse(firstTimestamp))
    .sort();
  // A replacement takes 3 s to turn Ready, and must then stay so for 10 s.
  expect(Math.min(times[1] - times[0], times[2] - times[1])).toBeGreaterThanOrEqual(10_000);
});

test.concurrent('/v1/eviction is refused for a credential that is absent, or does not ask for it', async () => {
  const ns = await (await sharedCluster()).namespace();
  await Promise.all([
    ns.createPod({ name: 'evict', annotations: { 'podtls.io/reload': 'evict' } }),
    ns.createPod({ name: 'auto' }),
  ]);
  for (const name of ['evict', 'auto']) await ns.ready(name, TURNS);
  const ask = async (pod, credential) =>
    callIssuer(ns, '/v1/eviction', { method: 'POST', token: await ns.token(pod), body: { credential } });
  const refusal = (message) => ({ status: 400, body: { message: expect.stringContaining(message) } });

  expect(await ask('evict', 'absent')).toMatchObject(refusal('the pod has no credential "absent"'));
  expect(await ask('auto', 'default')).toMatchObject(refusal('does not have podtls.io/reload: evict'));
  for (const name of ['evict', 'auto']) {
    await eventually(async () => expect(healthOf(await ns.get('Pod', name)).reason).toBe('CredentialsCurrent'));
    const pod = await ns.get('Pod', name);
    expect([pod.metadata.deletionTimestamp, recordOf(pod).report.partial]).toEqual([undefined, undefined]);
  }
});
