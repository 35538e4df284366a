// Takes about 40 s.
/** A pod that is valid without podtls is valid with it, or gets our own refusal. The API server judges, in dry runs. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { container, dedicatedCluster, eventually, outsideData, pod, sharedCluster } from '../support/index.ts';

const DRY = { dryRun: 'All' };
const OURS = /inject\.podtls\.io.* does not fit .*: .*change /;
const corpus = outsideData('PODTLS_CORPUS');
const amounts = (cpu, memory) => ({ cpu, memory });
const manifest = (options = {}) => pod({ image: 'app', inject: false, ...options });
const optedIn = ({ metadata, ...rest }) => ({
  ...rest,
  metadata: { ...metadata, annotations: { ...metadata.annotations, 'podtls.io/inject': 'true' } },
});

/** Resolves once the API server applies them. The webhook's watches have had the same events by then, or soon will. */
async function namespaceWith({ limits, hard, podSecurity = 'privileged' }: any) {
  const ns = await (await sharedCluster()).namespace({ prefix: 'policy', podSecurity });
  const create = (kind, spec) => ns.create({ apiVersion: 'v1', kind, metadata: { name: 'policy' }, spec });
  if (limits) await create('LimitRange', { limits });
  if (hard) await create('ResourceQuota', { hard });
  if (hard) await eventually(async () => (await ns.get('ResourceQuota', 'policy')).status?.used !== undefined);
  return ns;
}

/** `admitted`, `refused` by us, or `invalid` also without podtls. It throws for any other outcome. */
async function outcomeOf(ns, plain) {
  const attempt = (object) =>
    ns.create(object, DRY).then(
      (admitted) => ({ admitted }),
      (error) => ({ error }),
    );
  const { admitted, error } = await attempt(optedIn(plain));
  if (admitted) return { outcome: 'admitted', admitted };
  if ((await attempt(plain)).error) return { outcome: 'invalid' };
  expect(error.message).toMatch(OURS);
  return { outcome: 'refused' };
}

const some = { requests: amounts('100m', '128Mi'), limits: amounts('200m', '256Mi') };
const SHAPES = {
  bare: {},
  burstable: { container: { resources: some } },
  guaranteed: { container: { resources: { limits: some.limits } } },
  requests: { container: { resources: { requests: some.requests } } },
  zeros: { container: { resources: { requests: amounts('0', '0') } } },
  init: {
    container: { resources: some },
    spec: {
      initContainers: [container({ name: 'setup', image: 'app', resources: { limits: amounts('300m', '300Mi') } })],
    },
  },
  command: { container: { resources: some }, annotations: { 'podtls.io/reload': 'exec:true' } },
  podLevel: { spec: { resources: { requests: amounts('200m', '256Mi'), limits: amounts('300m', '300Mi') } } },
  podLevelFull: { container: { resources: some }, spec: { resources: some } },
};

const defaults = { type: 'Container', default: some.limits, defaultRequest: some.requests };
const roomy = { 'requests.cpu': '999', 'requests.memory': '999Gi', 'limits.cpu': '999', 'limits.memory': '999Gi' };

test.concurrent.for([
  ['defaults', { limits: [defaults] }, []],
  ['a minimum', { limits: [{ ...defaults, min: amounts('50m', '100Mi') }] }, ['podLevelFull']],
  ['a maximum', { limits: [{ type: 'Container', max: amounts('300m', '300Mi') }] }, []],
  ['a ratio', { limits: [{ type: 'Container', maxLimitRequestRatio: amounts('2', '2') }] }, ['podLevelFull']],
  [
    'a default for disk',
    {
      limits: [
        { type: 'Container', default: { 'ephemeral-storage': '1Gi' } },
        { type: 'Pod', max: { 'ephemeral-storage': '1200Mi' } },
      ],
    },
    [],
  ],
  ["a pod's maximum", { limits: [defaults, { type: 'Pod', max: amounts('330m', '330Mi') }] }, ['init', 'command']],
  ["a pod's minimum", { limits: [{ type: 'Pod', min: amounts('100m', '128Mi') }] }, []],
  ["a pod's ratio", { limits: [{ type: 'Pod', maxLimitRequestRatio: amounts('2', '2') }] }, []],
  ['a quota on requests', { hard: amounts('9', '9Gi') }, []],
  ['a quota on all', { hard: roomy }, []],
  ['a tight quota', { hard: { 'requests.memory': '260Mi' } }, ['guaranteed']],
])('under %s, every shape of pod is admitted in its QoS class, or refused by us', async ([, policy, expected]) => {
  const ns = await namespaceWith(policy);
  // Pod-level resources are on by default from Kubernetes 1.34.
  const isKnown =
    Number((await ns.call('GET', '/version')).minor) >= 34 ? () => true : (name) => !/^podLevel/.test(name);
  await eventually(
    async () => {
      const names = { admitted: [], refused: [], invalid: [] };
      for (const [name, options] of Object.entries(SHAPES).filter(([each]) => isKnown(each))) {
        const { outcome, admitted } = await outcomeOf(ns, manifest(options));
        names[outcome].push(name);
        const plain = admitted && (await ns.create(manifest(options), DRY));
        expect(admitted?.status.qosClass, name).toBe(plain?.status.qosClass);
      }
      expect(names.refused).toEqual(expected.filter(isKnown));
      expect(names.admitted).toContain('burstable');
    },
    { timeout: 30_000 },
  );
});

test.skipIf(!corpus).for([
  [
    'a LimitRange and a quota',
    {
      hard: roomy,
      limits: [
        {
          type: 'Container',
          min: amounts('10m', '32Mi'),
          default: amounts('4', '4Gi'),
          defaultRequest: amounts('50m', '64Mi'),
        },
      ],
    },
    200,
  ],
  ['a quota', { hard: roomy }, 20],
  ['Pod Security baseline', { podSecurity: 'baseline' }, 150],
  ['Pod Security restricted', { podSecurity: 'restricted' }, 1],
])(
  'every public pod that is valid under %s is admitted with its sidecar',
  { timeout: 400_000 },
  async ([, policy, least]) => {
    const ns = await namespaceWith(policy);
    await eventually(async () => expect((await outcomeOf(ns, manifest(SHAPES.burstable))).outcome).toBe('admitted'));
    const queue = readFileSync(corpus, 'utf8').trim().split('\n').values();
    let count = 0;
    const work = async () => {
      for (const line of queue) {
        const { source, pod: found } = JSON.parse(line);
        const plain = {
          ...found,
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { ...found.metadata, name: 'pod', namespace: ns.name },
        };
        const { outcome } = await outcomeOf(ns, plain);
        expect(outcome, source).not.toBe('refused');
        if (outcome === 'admitted') count++;
      }
    };
    await Promise.all([work(), work(), work()]);
    console.log(`${count} pods are valid there`);
    expect(count).toBeGreaterThanOrEqual(least);
  },
);

test('under AlwaysPullImages, new pods and copies are admitted', async () => {
  const cluster = await dedicatedCluster({ values: { issuer: { replicas: 1 }, webhook: { replicas: 1 } } });
  const ns = await cluster.namespace();
  const admit = (object) => ns.create(object, DRY);
  const old = await eventually(() => admit(optedIn(manifest())));
  old.spec.initContainers[0].image = 'podtls:older';
  // Only now, since podtls's own image is in no registry here.
  writeFileSync(join(cluster.dir, 'kube-apiserver.flags'), '--enable-admission-plugins=AlwaysPullImages');
  await cluster.restartApiServer();

  for (const plain of [manifest(), manifest(SHAPES.command), { ...manifest(), spec: old.spec }]) {
    const { spec } = await eventually(() => admit(optedIn(plain)));
    expect([...new Set(spec.initContainers.map(({ imagePullPolicy }) => imagePullPolicy))]).toEqual(['Always']);
  }
});
