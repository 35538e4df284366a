// Takes about 20 s.
/** The chart's admission policies, as the issuer's service account meets them. */
import { beforeAll, describe, expect, test } from 'vitest';
import { podsOf } from '../support/disrupt.ts';
import { eventually, PODTLS_NAMESPACE, sharedCluster } from '../support/index.ts';

const HEALTHY = { type: 'podtls.io/Healthy', status: 'False', reason: 'ReloadFailed', message: 'a test' };
const RECORD = { 'podtls.io/record': '{}' };
const WEBHOOK = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/podtls';

let cluster;
let issuer;
let ns;

const deniedBy = (policy) => new RegExp(`403 .*'podtls-issuer-${policy}'.*the issuer may`);
const podPath = (namespace, name) => `/api/v1/namespaces/${namespace}/pods/${name}`;
const patchStatus = (name, patch, as = issuer) =>
  as.call('PATCH', `${podPath(ns.name, name)}/status`, patch, 'application/strategic-merge-patch+json');

beforeAll(async () => {
  cluster = await sharedCluster();
  issuer = cluster.as(`system:serviceaccount:${PODTLS_NAMESPACE}:podtls-issuer`);
  ns = await cluster.namespace();
  // With no sidecar, the running issuer leaves these pods alone.
  await ns.startPod({ name: 'running', inject: false, annotations: { theirs: 'kept' } });
  await ns.createPod({ name: 'unscheduled', inject: false, spec: { schedulerName: 'none' } });
  await ns.startPod({ name: 'leaving', inject: false, spec: { terminationGracePeriodSeconds: 30 } });
});

test('the API server finds no type error in the policies', async () => {
  await eventually(async () => {
    const policies = await cluster.list('ValidatingAdmissionPolicy', {
      labelSelector: 'app.kubernetes.io/name=podtls',
    });
    const confining = policies.filter(({ metadata }) => metadata.name.startsWith('podtls-issuer-'));
    expect(confining.map(({ status }) => status.typeChecking)).toEqual([{}, {}, {}]);
  });
});

describe('on a pod', () => {
  test.each(['running', 'unscheduled', 'leaving'])(
    'that is %s, the issuer adds, changes and removes its condition and record',
    async (name) => {
      if (name === 'leaving') await ns.delete('Pod', name);
      const write = async (annotations, condition) => {
        const { metadata, status } = await patchStatus(name, {
          metadata: { annotations },
          status: { conditions: [condition] },
        });
        const stored = status.conditions?.find(({ type }) => type === HEALTHY.type);
        return [metadata.annotations?.['podtls.io/record'], stored?.status];
      };
      expect(await write(RECORD, HEALTHY)).toEqual(['{}', 'False']);
      expect(await write({ 'podtls.io/record': '[]' }, { ...HEALTHY, status: 'True' })).toEqual(['[]', 'True']);
      const removal = { type: HEALTHY.type, $patch: 'delete' };
      expect(await write({ 'podtls.io/record': null }, removal)).toEqual([undefined, undefined]);
    },
  );

  test('a write from an old version is a conflict, not a denial', async () => {
    const { resourceVersion } = (await ns.get('Pod', 'running')).metadata;
    const patch = { metadata: { resourceVersion, annotations: RECORD }, status: { conditions: [HEALTHY] } };
    await patchStatus('running', patch);
    await expect(patchStatus('running', patch)).rejects.toMatchObject({ status: 409 });
  });

  test.each([
    ['change a label', { metadata: { labels: { app: 'other' } } }],
    ['remove the labels', { metadata: { labels: null } }],
    ['add an annotation', { metadata: { annotations: { ...RECORD, 'podtls.io/class': 'other' } } }],
    ['change an annotation', { metadata: { annotations: { theirs: 'changed' } } }],
    ['remove an annotation', { metadata: { annotations: { theirs: null } } }],
    ['add a finalizer', { metadata: { finalizers: ['example.com/hold'] } }],
    ['change the IP', { status: { podIP: '192.0.2.1', podIPs: [{ ip: '192.0.2.1' }, { $patch: 'replace' }] } }],
    ['change the phase', { status: { phase: 'Failed' } }],
    ['add a field to the status', { status: { message: 'ours' } }],
    ['remove a field from the status', { status: { startTime: null } }],
    ['change Ready beside its own', { status: { conditions: [HEALTHY, { type: 'Ready', status: 'False' }] } }],
    ['add another condition', { status: { conditions: [{ type: 'example.com/Gate', status: 'True' }] } }],
    ['remove another condition', { status: { conditions: [{ type: 'Ready', $patch: 'delete' }] } }],
  ])('the issuer cannot %s', async (_, patch) => {
    await expect(patchStatus('running', patch)).rejects.toThrow(deniedBy('pod-status'));
  });

  test('another user is not confined', async () => {
    const { status } = await patchStatus('unscheduled', { status: { message: 'theirs' } }, cluster);
    expect(status.message).toBe('theirs');
  });
});

describe('the issuer evicts', () => {
  const evict = (namespace, name, query = '') =>
    issuer.call('POST', `${podPath(namespace, name)}/eviction${query}`, {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name },
    });

  test('in a namespace only while it is opted in, also in a dry run', async () => {
    const other = await cluster.namespace({ injection: false });
    await other.createPod({ inject: false, spec: { schedulerName: 'none' } });
    const label = (value) =>
      cluster.patch('Namespace', other.name, { metadata: { labels: { 'podtls.io/injection': value } } });
    for (const query of ['', '?dryRun=All'])
      await expect(evict(other.name, 'app', query)).rejects.toThrow(deniedBy('eviction'));

    await label('enabled');
    await eventually(() => evict(other.name, 'app', '?dryRun=All'));
    expect(await other.exists('Pod', 'app')).toBe(true);
    await evict(other.name, 'app');
    await eventually(async () => expect(await other.exists('Pod', 'app')).toBe(false));

    await label('disabled');
    await eventually(() => expect(evict(other.name, 'app')).rejects.toThrow(deniedBy('eviction')));
  });

  test("never in podtls's own namespace", async () => {
    const [{ metadata }] = await podsOf(cluster, 'webhook');
    await expect(evict(PODTLS_NAMESPACE, metadata.name, '?dryRun=All')).rejects.toThrow(deniedBy('eviction'));
  });
});

describe('in its webhook configuration, the issuer', () => {
  /** A dry run passes admission like any write, and leaves the shared cluster as it is. */
  async function update(change) {
    const configuration = await cluster.call('GET', WEBHOOK);
    change(configuration.webhooks[0], configuration);
    return issuer.call('PUT', `${WEBHOOK}?dryRun=All`, configuration);
  }

  test('changes caBundle', async () => {
    const caBundle = btoa(await ns.trust());
    const { webhooks } = await update((hook) => Object.assign(hook.clientConfig, { caBundle }));
    expect(webhooks[0].clientConfig.caBundle).toBe(caBundle);
  });

  test.each([
    ['name another Service', (hook) => Object.assign(hook.clientConfig.service, { name: 'other' })],
    ['name a URL', (hook) => Object.assign(hook, { clientConfig: { url: 'https://127.0.0.1/' } })],
    ['widen the rules', (hook) => hook.rules[0].resources.push('secrets')],
    ['widen the namespaces', (hook) => Object.assign(hook, { namespaceSelector: {} })],
    ['drop the match conditions', (hook) => Object.assign(hook, { matchConditions: undefined })],
    ['fail open', (hook) => Object.assign(hook, { failurePolicy: 'Ignore' })],
    ['add a webhook', (hook, { webhooks }) => webhooks.push({ ...hook, name: 'other.podtls.io' })],
    ['remove the webhook', (_, { webhooks }) => webhooks.pop()],
    ['change a label', (_, { metadata }) => Object.assign(metadata.labels, { added: 'true' })],
  ])('cannot %s', async (_, change) => {
    await expect(update(change)).rejects.toThrow(deniedBy('webhook'));
  });
});
