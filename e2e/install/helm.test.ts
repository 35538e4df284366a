// Takes about 130 s.
/** From a build to a rollback. The kubelet pulls podtls's image from a registry. The tests share one release, in order. */
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { version as VERSION } from '../../package.json';
import { CHART, helms } from '../support/chart.ts';
import { podsOf } from '../support/disrupt.ts';
import { dedicatedCluster, eventually, handshake, PODTLS_NAMESPACE, pod, uninstallPodtls } from '../support/index.ts';
import { lastReleaseChart, lastReleaseImage } from '../support/last-release.ts';
import { fromRegistry, OTHER_ARCHITECTURE, OWN_ARCHITECTURE, REGISTRY, startRegistry } from '../support/registry.ts';

const [HELM_3, HELM_4] = await helms();
const TEST = 'podtls-helm-test';

let cluster;
let env;

const using =
  ({ helm }) =>
  (verb, ...args) =>
    cluster.exec([helm, verb, 'podtls', ...args, '-n', PODTLS_NAMESPACE]);
const helm4 = using(HELM_4);
const buildImage = (...flags) => cluster.exec(['npm', 'run', '-s', 'image', '--', ...flags], { env });
const sidecarIn = async (ns) => (await ns.create(pod({ image: 'app' }), { dryRun: 'All' })).spec.initContainers[0];

beforeAll(async () => {
  cluster = await dedicatedCluster({ install: false });
  env = await startRegistry(cluster);
});

test("the README's install works word for word, and the kubelet pulls the image", async () => {
  const [, commands] = /## Install\n.*?```sh\n(.*?)```/s.exec(readFileSync('README.md', 'utf8'));
  await cluster.exec(['bash', '-euc', commands], { env });
  const { digest } = await fromRegistry(cluster, `manifests/${VERSION}`);
  const [{ status }] = await podsOf(cluster, 'issuer');
  expect(status.containerStatuses).toMatchObject([{ ready: true, imageID: `${REGISTRY}/podtls@${digest}` }]);
});

test('--platform builds for another architecture, or for several, under a tag that is in use', async () => {
  const architectureOf = async (manifest) => {
    const { config } = (await fromRegistry(cluster, `manifests/${manifest}`)).content;
    return (await fromRegistry(cluster, `blobs/${config.digest}`)).content.architecture;
  };
  const build = (platform) => buildImage('--tag', `${REGISTRY}/podtls:any`, '--platform', platform, '--push');
  await build(OTHER_ARCHITECTURE);
  expect(await architectureOf('any')).toBe(OTHER_ARCHITECTURE);

  await build(`linux/${OTHER_ARCHITECTURE}, linux/${OWN_ARCHITECTURE}`);
  const { manifests } = (await fromRegistry(cluster, 'manifests/any')).content;
  expect((await Promise.all(manifests.map(({ digest }) => architectureOf(digest)))).sort()).toEqual(['amd64', 'arm64']);
  await expect(build('darwin/arm64')).rejects.toThrow('not a Linux platform');
});

test('helm test fails if its pod gets no certificate, and leaves the pod to say why', async () => {
  await helm4('upgrade', CHART, '--reuse-values', '--set', 'tests.class=missing');
  const outcome = helm4('test').then(() => 'passed', String);
  const there = cluster.in(TEST);
  await eventually(async () => {
    const events = await there.list('Event');
    expect(events.map(({ reason }) => reason)).toContain('ClassNotFound');
  });
  // In place of waiting for the pod's own deadline.
  await there.patch('Pod', TEST, { spec: { activeDeadlineSeconds: 1 } });
  expect(await outcome).toMatch(/podtls-helm-test.*failed/is);
  expect(await there.exists('Pod', TEST)).toBe(true);
});

test.for([
  { ...HELM_3, port: 443 },
  { ...HELM_4, port: 10_250 },
])(
  'Helm $major upgrades the last release with --reuse-values to port $port and a digest, tests it, and rolls back',
  async (version) => {
    const helm = using(version);
    await uninstallPodtls(cluster);
    const released = await cluster.load(lastReleaseImage());
    const [repository, tag] = released.split(':');
    const values = `image.repository=${repository},image.tag=${tag},issuer.replicas=1,webhook.replicas=1`;
    await helm('install', await lastReleaseChart(), '--set', values, '--wait');
    const ns = await cluster.namespace();
    const trust = await ns.trust();
    const serves = async (image, port) => {
      await eventually(async () => expect((await sidecarIn(ns)).image).toBe(image));
      const { status } = (await podsOf(cluster, 'webhook')).find(({ metadata }) => !metadata.deletionTimestamp);
      const verify = `podtls-webhook.${PODTLS_NAMESPACE}.svc`;
      await handshake(cluster, { host: status.podIP, port, verify, ca: await ns.trust('issuer-ca.crt') });
      expect(await ns.trust()).toBe(trust);
    };

    // That of the index of two architectures.
    const { digest } = await fromRegistry(cluster, 'manifests/any');
    const image = `global.imageRegistry=${REGISTRY},image.repository=registry.example.com/podtls,image.tag=any,image.digest=${digest}`;
    await helm('upgrade', CHART, '--reuse-values', '--set', `${image},webhook.port=${version.port}`, '--wait');
    await eventually(() => serves(`${REGISTRY}/podtls:any@${digest}`, version.port));
    expect(await helm('test', '--logs')).toMatch(/Phase: +Succeeded.*accepts connections/s);
    expect(await cluster.in(TEST).list('Pod')).toEqual([]);

    await helm('rollback', '1', '--wait');
    await eventually(() => serves(released, 9443));
  },
);

/** What AKS's admissions enforcer does to a webhook configuration that has not opted out. */
async function enforce() {
  const configuration = await cluster.get('MutatingWebhookConfiguration', 'podtls');
  if (configuration.metadata.annotations['admissions.enforcer/disabled'] === 'true') return;
  const value = { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] };
  await cluster.call(
    'PATCH',
    '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/podtls?fieldManager=admissionsenforcer',
    [{ op: 'add', path: '/webhooks/0/namespaceSelector/matchExpressions/-', value }],
    'application/json-patch+json',
  );
}

test("AKS's enforcer does not block an upgrade with Helm 4", async () => {
  const upgrade = () => helm4('upgrade', CHART, '--reuse-values');
  await upgrade();
  await enforce();
  expect(await upgrade()).toContain('STATUS: deployed');
});

test('the issuer may reference the listed Issuers of cert-manager, and no other', async () => {
  const { name: namespace } = await cluster.namespace({ injection: false });
  const signers = `signers.kubernetesCSR={issuers.cert-manager.io/${namespace}.ca.v2,clusterissuers.cert-manager.io/wide}`;
  await helm4('upgrade', CHART, '--reuse-values', '--set', signers);
  // The review that cert-manager's controller makes.
  const may = async (where) => {
    const resourceAttributes = { group: 'cert-manager.io', resource: 'signers', verb: 'reference', ...where };
    const spec = { user: `system:serviceaccount:${PODTLS_NAMESPACE}:podtls-issuer`, resourceAttributes };
    return (await cluster.call('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed;
  };
  await eventually(() => may({ namespace, name: 'ca.v2' }));
  expect(await may({ namespace, name: 'other' })).toBe(false);
  expect(await may({ namespace: 'default', name: 'ca.v2' })).toBe(false);
  // The namespace ends with this test, and the later upgrades reuse the values.
  await helm4('upgrade', CHART, '--reuse-values', '--set-json', 'signers.kubernetesCSR=[]');
});

test('a tag of digits from --set survives an upgrade, which reads it back as a float', async () => {
  await helm4('upgrade', CHART, '--reuse-values', '--set', 'image.tag=20240101');
  await helm4('upgrade', CHART, '--reuse-values');
  const { spec } = await cluster.in(PODTLS_NAMESPACE).get('Deployment', 'podtls-issuer');
  expect(spec.template.spec.containers[0].image).toMatch(/:20240101$/);
  const upgrade = [HELM_4.helm, 'upgrade', 'podtls', CHART, '-n', PODTLS_NAMESPACE, '--reuse-values', '-f', '-'];
  await expect(cluster.exec(upgrade, { input: 'image: { tag: 0451237 }' })).rejects.toThrow('put it in quotes');
});

test('an upgrade adds the monitors and rules once their CRDs exist, with the labels that Prometheus selects', async () => {
  // Stand-ins for prometheus-operator's CRDs, which accept any fields.
  const group = 'monitoring.coreos.com';
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const plurals = { Prometheus: 'prometheuses', PodMonitor: 'podmonitors', PrometheusRule: 'prometheusrules' };
  for (const [kind, plural] of Object.entries(plurals)) {
    const versions = [{ name: 'v1', served: true, storage: true, schema }];
    await cluster.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
    });
    await eventually(() => cluster.call('GET', `/apis/${group}/v1/${plural}`));
  }
  await cluster.call('POST', `/apis/${group}/v1/namespaces/default/prometheuses`, {
    apiVersion: `${group}/v1`,
    kind: 'Prometheus',
    metadata: { name: 'main' },
    spec: {
      podMonitorSelector: { matchLabels: { release: 'monitors' } },
      ruleSelector: { matchLabels: { release: 'rules' } },
    },
  });
  const releaseLabels = async (plural) =>
    (await cluster.call('GET', `/apis/${group}/v1/${plural}`)).items.map(({ metadata }) => metadata.labels.release);

  await helm4('upgrade', CHART, '--reset-then-reuse-values');
  expect(await releaseLabels('podmonitors')).toEqual(['monitors', 'monitors', 'monitors']);
  expect(await releaseLabels('prometheusrules')).toEqual(['rules']);

  const stated = 'monitoring.podMonitors.enabled=false,monitoring.prometheusRule.labels.release=mine';
  await helm4('upgrade', CHART, '--reuse-values', '--set', stated);
  expect(await releaseLabels('podmonitors')).toEqual([]);
  expect(await releaseLabels('prometheusrules')).toEqual(['mine']);
});

test('an uninstall with Helm 4 says what happens to running pods', async () => {
  const uninstall = await cluster.attempt([HELM_4.helm, 'uninstall', 'podtls', '-n', PODTLS_NAMESPACE]);
  expect(uninstall).toMatchObject({ code: 0, stderr: expect.stringContaining('are not renewed and will expire') });
});
