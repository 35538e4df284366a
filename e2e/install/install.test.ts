// Takes about 105 s.
/** One install, from the README to its removal, on the oldest Node that podtls supports. The other files run on the image's own Node. */
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { milliUnits } from '../../shared/values/quantity.ts';
import { fixedPartsOf } from '../../test/support/manual-samples.ts';
import { loadUnderPublicNames } from '../support/app-examples.ts';
import { helms } from '../support/chart.ts';
import { dedicatedCluster, eventually, nodeImage, PODTLS_NAMESPACE, pod, podtlsImage } from '../support/index.ts';
import { installedCommand } from '../support/installed-command.ts';
import { followManual, runScript, stepsOf } from '../support/manual-steps.ts';

const WATCH_DEPLOYMENTS = { verb: 'watch', group: 'apps', resource: 'deployments', namespace: PODTLS_NAMESPACE };

let cluster;

beforeAll(async () => {
  const values = { clusterDomain: 'Corp.Example.', sidecar: { imagePullSecrets: ['ours'] } };
  cluster = await dedicatedCluster({ nodeVersion: 20, values });
});

test.each(['podtls-webhook', 'podtls-issuer'])('helm install --wait leaves two ready replicas of %s', async (name) => {
  const own = cluster.in(PODTLS_NAMESPACE);
  expect((await own.get('Deployment', name)).status).toMatchObject({ replicas: 2, readyReplicas: 2 });
  expect((await own.get('PodDisruptionBudget', name)).spec.maxUnavailable).toBe(1);
});

test('podtls itself passes Pod Security restricted', async () => {
  const label = ['label', '--dry-run=server', '--warnings-as-errors', 'namespace', PODTLS_NAMESPACE];
  expect(await cluster.kubectl(...label, 'pod-security.kubernetes.io/enforce=restricted')).toContain('labeled');
});

test("the README's commands work word for word, on Node 20 too", async () => {
  const standIn = await cluster.load(nodeImage());
  await cluster.exec(['ctr', '-n', 'k8s.io', 'images', 'tag', standIn, 'docker.io/library/node:24-slim']);
  const [, commands] = /## Try it\n.*?```sh\n(.*?)```/s.exec(readFileSync('README.md', 'utf8'));
  expect(await cluster.exec(['bash', '-euc', commands])).toMatch(/\nhello\n+$/);
  const sidecarNode = ['exec', 'deploy/hello', '-c', 'podtls', '--', '/nodejs/bin/node', '--version'];
  expect(await cluster.kubectl('-n', 'demo', ...sidecarNode)).toMatch(/^v20\./);
});

test("the README's renew, list and status print what it shows", async () => {
  await loadUnderPublicNames(cluster, 'nginx');
  const env = installedCommand();
  const steps = stepsOf('../README');
  const [start, renew, ...reports] = steps.slice(steps.findIndex(({ script }) => script.includes('examples/nginx')));
  const printedBy = async ({ script }) => fixedPartsOf(await runScript(cluster, script, env));

  await runScript(cluster, start.script);
  // The sidecar may see the read, the reload's end and the handshake in any order.
  const linesOf = (text: string) => text.split('\n').sort();
  expect(linesOf(await printedBy(renew))).toEqual(linesOf(fixedPartsOf(renew.output)));
  expect(reports).toHaveLength(2);
  // A pod gets its verdict a few seconds after its start.
  for (const report of reports)
    await eventually(async () => expect(await printedBy(report)).toBe(fixedPartsOf(report.output)), { interval: 1000 });
});

test('a custom cluster domain is in lower case, with no trailing dot', async () => {
  const pem = await cluster.kubectl(
    '-n',
    'demo',
    'exec',
    'deploy/hello',
    '-c',
    'app',
    '--',
    'cat',
    '/var/run/podtls/tls.crt',
  );
  const names = new X509Certificate(pem).subjectAltName.split(', ');
  expect(names).toContain('DNS:hello.demo.svc.corp.example');
  expect(names).toContainEqual(expect.stringMatching(/^DNS:[-\d]+\.demo\.pod\.corp\.example$/));
});

test("our pull secret follows those of the pod's service account", async () => {
  const ns = await cluster.namespace();
  await ns.create({
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { name: 'puller' },
    imagePullSecrets: [{ name: 'theirs' }],
  });
  const { spec } = await ns.create(pod({ image: 'app', spec: { serviceAccountName: 'puller' } }), { dryRun: 'All' });
  expect(spec.imagePullSecrets).toEqual([{ name: 'theirs' }, { name: 'ours' }]);
});

test.each([
  ['issuer', true, { verb: 'patch', resource: 'configmaps', name: 'podtls-trust', namespace: 'default' }],
  ['issuer', false, { verb: 'patch', resource: 'configmaps', name: 'other', namespace: 'default' }],
  ['issuer', false, { verb: 'create', resource: 'configmaps', namespace: 'default' }],
  ['issuer', false, { verb: 'list', resource: 'configmaps', namespace: 'default' }],
  ['issuer', false, { verb: 'watch', resource: 'configmaps' }],
  ['issuer', false, { verb: 'list', resource: 'secrets', namespace: 'default' }],
  ['issuer', false, { verb: 'delete', resource: 'secrets', namespace: PODTLS_NAMESPACE }],
  ['issuer', false, { verb: 'patch', resource: 'pods', namespace: 'default' }],
  ['issuer', true, { verb: 'get', group: 'apps', resource: 'replicasets', namespace: 'default' }],
  ['issuer', true, { ...WATCH_DEPLOYMENTS, name: 'podtls-webhook' }],
  ['issuer', false, WATCH_DEPLOYMENTS],
  ['issuer', false, { verb: 'update', group: 'podtls.io', resource: 'credentialclasses' }],
  [
    'issuer',
    false,
    { verb: 'update', group: 'admissionregistration.k8s.io', resource: 'mutatingwebhookconfigurations', name: 'other' },
  ],
  ['webhook', false, { verb: 'get', resource: 'secrets', namespace: PODTLS_NAMESPACE }],
  ['webhook', false, { verb: 'list', resource: 'pods' }],
])('the %s is allowed=%s to %j', async (component, allowed, resourceAttributes) => {
  const spec = { user: `system:serviceaccount:${PODTLS_NAMESPACE}:podtls-${component}`, resourceAttributes };
  const { status } = await cluster.call('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
  expect(status.allowed).toBe(allowed);
});

test('an annotated pod of high priority does not preempt podtls, and no tenant gets its PriorityClass', async () => {
  const ns = await cluster.namespace();
  const uids = async () => (await cluster.in(PODTLS_NAMESPACE).list('Pod')).map(({ metadata }) => metadata.uid);
  const before = await uids();
  await cluster.create({
    apiVersion: 'scheduling.k8s.io/v1',
    kind: 'PriorityClass',
    metadata: { name: 'high' },
    value: 1000,
  });
  // It would fit only in place of podtls's four pods, which ask for 300m.
  const [node] = await cluster.list('Node');
  const container = { resources: { requests: { cpu: `${milliUnits(node.status.allocatable.cpu) - 40}m` } } };
  await ns.createPod({ name: 'large', container, spec: { priorityClassName: 'high' } });
  await eventually(async () => {
    const [scheduled] = (await ns.get('Pod', 'large')).status.conditions;
    expect(scheduled).toMatchObject({ reason: 'Unschedulable', message: expect.stringMatching(/preemption: 0\/1/) });
  });
  expect(await uids()).toEqual(before);

  const borrowing = ns.createPod({ inject: false, spec: { priorityClassName: 'podtls' } });
  await expect(borrowing).rejects.toThrow("the PriorityClass podtls is for podtls's own pods");
});

test('the chart renders the same bytes each time, with no key and no caBundle, and refuses an unknown value', async () => {
  const render = (...flags) => cluster.helm('template', 'podtls', 'charts/podtls', '-n', PODTLS_NAMESPACE, ...flags);
  const first = await render();
  expect(await render()).toBe(first);
  expect(first).not.toMatch(/caBundle:|PRIVATE KEY|kind: Secret/);
  await expect(render('--set', 'issuer.replica=3')).rejects.toThrow('replica');
});

test("the manual's upgrade keeps the values and the CA, and its uninstall warns and leaves nothing", async () => {
  const trust = async () => (await cluster.in('demo').get('ConfigMap', 'podtls-trust')).data;
  const before = await trust();
  const image = await cluster.load(podtlsImage({ nodeVersion: 24 }));
  await followManual(cluster, 'guides/operations', 'Upgrade', { VERSION: image.split(':')[1] });
  await eventually(async () => {
    const { spec } = await cluster.in('demo').create(pod({ image: 'app' }), { dryRun: 'All' });
    expect(spec).toMatchObject({ initContainers: [{ image }], imagePullSecrets: [{ name: 'ours' }] });
  });
  expect(await trust()).toEqual(before);

  const [{ helm }] = await helms();
  const uninstall = await cluster.attempt([helm, 'uninstall', 'podtls', '-n', PODTLS_NAMESPACE, '--wait']);
  expect(uninstall).toMatchObject({ code: 0, stderr: expect.stringContaining('are not renewed and will expire') });
  await followManual(cluster, 'guides/operations', 'Uninstall');
  const everything =
    'priorityclasses,namespaces,configmaps,clusterroles,clusterrolebindings,crds,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings';
  expect(await cluster.kubectl('get', everything, '-A', '--show-labels', '--no-headers')).not.toMatch(
    /(?<!e2e\.)podtls/,
  );
});
