// Takes about 40 s.
/** The API server judges our patches. Most pods here are dry runs. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { withoutOurs } from '../../test/support/injection.ts';
import { container, defer, eventually, outsideData, pod, service, sharedCluster } from '../support/index.ts';

const DRY = { dryRun: 'All' };
const corpus = outsideData('PODTLS_CORPUS');
const manifest = (options = {}) => pod({ image: 'app', ...options });
const sidecarsOf = ({ spec }) => spec.initContainers.filter(({ name }) => name === 'podtls');

/** What a second create may change by itself: identity, and the random name of the API token's volume. */
function comparable({ metadata: { labels, annotations }, spec, status }) {
  const text = JSON.stringify({ labels, annotations, spec, qos: status.qosClass });
  return JSON.parse(text.replace(/kube-api-access-\w{5}/g, 'kube-api-access'));
}

test.skipIf(!corpus)(
  "every public pod is admitted with the user's fields unchanged, and again with no change",
  async () => {
    const ns = await (await sharedCluster()).namespace({ podSecurity: 'privileged' });
    const lines = readFileSync(corpus, 'utf8').trim().split('\n');
    expect(lines).toHaveLength(348);
    const queue = lines.values();
    const work = async () => {
      for (const line of queue) {
        const {
          source,
          pod: { metadata, spec },
        } = JSON.parse(line);
        const withInject = (annotations) => ({
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { ...metadata, name: 'pod', namespace: ns.name, annotations },
          spec,
        });
        const annotations = { ...metadata?.annotations, 'podtls.io/inject': 'true' };
        const plain = comparable(await ns.create(withInject(metadata?.annotations), DRY));
        const first = await ns.create(withInject(annotations), DRY);
        expect(sidecarsOf(first), source).toHaveLength(1);
        expect(withoutOurs(comparable(first)), source).toEqual(
          withoutOurs({ ...plain, annotations: { ...plain.annotations, ...annotations } }),
        );
        const again = {
          ...first,
          metadata: { ...first.metadata, uid: undefined, managedFields: undefined },
          status: undefined,
        };
        expect(comparable(await ns.create(again, DRY)), source).toEqual(comparable(first));
      }
    };
    await Promise.all([work(), work(), work()]);
  },
  400_000,
);

test('under a quota and a LimitRange, each pod is admitted in its own QoS class', async () => {
  const ns = await (await sharedCluster()).namespace();
  const both = { cpu: '200m', memory: '128Mi' };
  const qosOf = async (options) => (await ns.create(manifest(options), DRY)).status.qosClass;
  expect(await qosOf({})).toBe('BestEffort');

  const hard = { 'requests.cpu': '8', 'requests.memory': '8Gi', 'limits.cpu': '8', 'limits.memory': '8Gi' };
  await ns.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'quota' }, spec: { hard } });
  await eventually(() => expect(qosOf({})).rejects.toThrow('must specify'));
  expect(await qosOf({ container: { resources: { limits: both } } })).toBe('Guaranteed');
  expect(await qosOf({ container: { resources: { requests: { cpu: '1m' }, limits: both } } })).toBe('Burstable');
  // Pod-level resources are on by default from Kubernetes 1.34.
  if (Number((await ns.call('GET', '/version')).minor) >= 34) {
    expect(await qosOf({ spec: { resources: { requests: both, limits: both } } })).toBe('Guaranteed');
  }

  await ns.create({
    apiVersion: 'v1',
    kind: 'LimitRange',
    metadata: { name: 'range' },
    spec: { limits: [{ type: 'Container', default: both }] },
  });
  await eventually(async () => expect(await qosOf({})).toBe('Guaranteed'));
});

test('refusals reach the one who creates the pod, and an update passes', async () => {
  const ns = await (await sharedCluster()).namespace({ podSecurity: 'privileged' });
  const create = (options) => ns.create(manifest(options), DRY);
  await expect(create({ annotations: { 'podtls.io/lifetme': '1h' } })).rejects.toThrow(
    'nearest known one is podtls.io/lifetime',
  );
  await expect(create({ annotations: { 'podtls.io/inject': 'yes' } })).rejects.toThrow('true, false');
  await expect(create({ spec: { nodeSelector: { 'kubernetes.io/os': 'windows' } } })).rejects.toThrow('Windows');
  const clash = {
    container: { volumeMounts: [{ name: 'mine', mountPath: '/var/run/podtls' }] },
    spec: { volumes: [{ name: 'mine' }] },
  };
  await expect(create(clash)).rejects.toThrow(/container app .*podtls.io\/mount-path/);

  const { spec, metadata } = await create({});
  spec.initContainers[0].image = 'podtls:older';
  const restored = await ns.create({
    ...manifest(),
    metadata: { name: 'restored', annotations: metadata.annotations },
    spec: { ...spec, schedulerName: 'nobody' },
  });
  expect(sidecarsOf(restored)).toMatchObject([{ image: expect.not.stringContaining('older') }]);
  const updated = await ns.patch('Pod', 'restored', { metadata: { annotations: { 'podtls.io/lifetime': 'wrong' } } });
  expect(updated.spec).toEqual(restored.spec);
});

test('pods past the limits get our refusal', async () => {
  const ns = await (await sharedCluster()).namespace();
  const containers = Array.from({ length: 300 }, (_, index) => container({ name: `c${index}`, image: 'app' }));
  await expect(ns.create(manifest({ spec: { containers } }), DRY)).rejects.toThrow('up to 256 containers');
  // The API server writes each of these characters as six.
  const args = ['<'.repeat(2 ** 20)];
  await expect(ns.create(manifest({ container: { args } }), DRY)).rejects.toThrow('up to 4 MiB');
});

/** Answers each pod with the patch in its argument. It serves on a podtls certificate. */
const LATER_WEBHOOK = `
  const read = (file) => require('fs').readFileSync('/var/run/podtls/' + file);
  require('https').createServer({ cert: read('tls.crt'), key: read('tls.key') }, async (request, response) => {
    const review = await require('stream/consumers').json(request);
    const patch = btoa(process.argv[1]);
    const answer = { uid: review.request.uid, allowed: true, patchType: 'JSONPatch', patch };
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, request: undefined, response: answer }));
  }).listen(8443);`;

test("a later webhook's container gets the mount, and its changes to the sidecar stay", async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ podSecurity: 'baseline' });
  const late = container({
    name: 'late',
    image: 'late',
    securityContext: { runAsUser: 1337 },
    resources: { requests: { cpu: '1m' } },
  });
  await ns.create(service('hook', 8443));
  const alone = comparable(await ns.create(manifest(), DRY));
  const [sidecar] = alone.spec.initContainers;
  const changes = { image: `mirror.example.com/${sidecar.image}`, resources: { requests: { memory: '200Mi' } } };
  const patch = [
    { op: 'add', path: '/spec/containers/-', value: late },
    ...Object.entries(changes).map(([key, value]) => ({ op: 'add', path: `/spec/initContainers/0/${key}`, value })),
  ];
  await ns.startPod({ name: 'hook', command: ['node', '-e', LATER_WEBHOOK, JSON.stringify(patch)] });

  const name = `zz-${ns.name}`;
  const webhook = {
    name: 'later.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    clientConfig: { service: { namespace: ns.name, name: 'hook', port: 8443 }, caBundle: btoa(await ns.trust()) },
  };
  await cluster.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name },
    webhooks: [webhook],
  });
  defer(() => cluster.delete('MutatingWebhookConfiguration', name));

  const { spec } = await eventually(async () => {
    const admitted = comparable(await ns.create(manifest(), DRY));
    return admitted.spec.containers.length === 2 && admitted;
  });
  expect(spec.containers[1].volumeMounts).toContainEqual(
    expect.objectContaining({ name: 'podtls', mountPath: '/var/run/podtls' }),
  );
  expect({ ...spec, containers: spec.containers.slice(0, 1) }).toEqual({
    ...alone.spec,
    initContainers: [{ ...sidecar, ...changes }],
  });
});
