/** The bundle for those who get no certificate: other namespaces, the command, and ClusterTrustBundles. */
import { expect, test } from 'vitest';
import { ApiError } from '../../../../kube/cluster.ts';
import { CONFIG_MAPS, NAMESPACES, PODS } from '../../../../kube/resources.ts';
import { installedCluster } from '../../../../rig/local-podtls.ts';
import { serveApi } from '../../../cli/stand-in-api.ts';
import { eventually, NAMESPACE, startRig } from '../../../support/rig.ts';
import { versionOneRoot } from '../../ca/imported/chains.ts';
import { conditionOf, rootsIn, statusOf, trustOf } from './support.ts';

const DATA = {
  namespaceSelector: { matchLabels: { team: 'data' } },
  trust: { namespaceSelector: { matchLabels: { trusts: 'data' } } },
};
const TRUSTING = { trusts: 'data' };
const putPlain = ({ cluster }, name, labels = {}) => cluster.put(NAMESPACES, { metadata: { name, labels } });
const keysIn = (rig, namespace?) => Object.keys(trustOf(rig, namespace) ?? {}).sort();

test('a selected namespace gets the bundle with no opt-in, and loses it again, also while the issuer is down', async () => {
  const rig = await startRig();
  rig.putClass('data', DATA);
  for (const name of ['legacy', 'later']) putPlain(rig, name, TRUSTING);
  rig.putNamespace(NAMESPACE, TRUSTING);
  putPlain(rig, 'copier');
  const labels = { 'app.kubernetes.io/managed-by': 'podtls-issuer' };
  const copied = {
    metadata: { namespace: 'copier', name: 'podtls-trust', labels },
    data: { 'class.data.crt': 'by hand' },
  };
  rig.cluster.put(CONFIG_MAPS, copied);
  await eventually(() => {
    for (const name of ['legacy', 'later']) expect(keysIn(rig, name)).toEqual(['class.data.crt', 'issuer-ca.crt']);
    expect(trustOf(rig)['class.data.crt']).toBe(trustOf(rig, 'legacy')['class.data.crt']);
  });

  putPlain(rig, 'legacy');
  rig.putNamespace(NAMESPACE);
  await eventually(() => {
    expect(trustOf(rig, 'legacy')).toBeUndefined();
    expect(keysIn(rig)).toEqual(['ca.crt', 'class.default.crt', 'issuer-ca.crt']);
  });
  rig.putClass('data', { ...DATA, lifetime: { max: 'never' } });
  await eventually(() => expect(conditionOf(rig, 'Ready', 'data').reason).toBe('InvalidSpec'));
  rig.putNamespace('next');
  await eventually(() => expect(trustOf(rig, 'next')).toBeDefined());
  expect(keysIn(rig, 'later')).toContain('class.data.crt');

  await rig.stop();
  rig.putClass('data', { namespaceSelector: DATA.namespaceSelector });
  await startRig({ cluster: rig.cluster });
  await eventually(() => expect(trustOf(rig, 'later')).toBeUndefined());
  expect(trustOf(rig, 'copier')).toEqual(copied.data);
});

test('after an opt-out, podtls-trust stays current until it is deleted', async () => {
  const rig = await startRig();
  rig.putClass('other');
  const before = await eventually(() => trustOf(rig)['class.other.crt'].toString());
  putPlain(rig, NAMESPACE);
  const [{ id }] = await eventually(() => [...statusOf(rig, 'other').ca.roots]);
  rig.putClass('other', {}, { annotations: { 'podtls.io/distrust': id } });
  await eventually(() => expect(trustOf(rig)['class.other.crt']).not.toContain(before));
  expect(rootsIn(trustOf(rig)['class.other.crt'])).toBe(1);

  await rig.cluster.delete(CONFIG_MAPS, { namespace: NAMESPACE, name: 'podtls-trust' });
  rig.putClass('default', {}, { annotations: { 'podtls.io/rotate': '1' } });
  await eventually(() => expect(statusOf(rig).ca.stage).toBe('Waiting'));
  expect(trustOf(rig)).toBeUndefined();
});

test.each([
  ['that has opted in', { 'podtls.io/injection': 'enabled' }, 'ClassNotAllowed'],
  ['that has not', {}, 'NamespaceNotOptedIn'],
])('such a namespace %s may use trust-only, and gets no certificate', async (_, optIn, refusal) => {
  const rig = await startRig();
  rig.putClass('data', DATA);
  putPlain(rig, NAMESPACE, { ...optIn, ...TRUSTING });
  const client = await rig.startPod({ name: 'client', annotations: { class: 'data', 'trust-only': 'true' } });
  rig.putClass('data', DATA, { annotations: { 'podtls.io/rotate': '1' } });
  await eventually(() => expect(rootsIn(client.read('ca.crt'))).toBe(2));

  const { request } = client.config.credentials[0];
  const ask = (more) => rig.call('/v1/credential', client, { request: { ...request, ...more }, podIPs: [], csrs: [] });
  expect((await ask({ trustOnly: undefined, names: ['pod'] })).body.code).toBe(refusal);
  expect((await ask({})).body.code).toBe('MalformedRequest');
  expect(rig.log().filter(({ audit }) => audit)).toEqual([]);
  const [pod] = rig.cluster.list(PODS);
  const app = { name: 'app', state: { running: { startedAt: new Date(0) } } };
  const status = {
    ...pod.status,
    initContainerStatuses: [{ name: 'podtls', started: true }],
    containerStatuses: [app],
  };
  rig.cluster.put(PODS, { ...pod, status });
  await eventually(() => expect(statusOf(rig, 'data').ca.behind).toMatchObject([{ name: 'client' }]));
});

test("ca export prints podtls's own copy, and a namespace's only for lack of it", async () => {
  const rig = await startRig();
  const api = await serveApi(rig.cluster);
  api.forbidden = ['secrets'];
  const bundle = (await rig.startPod()).read('ca.crt');
  await eventually(() => expect(rig.cluster.list(CONFIG_MAPS, { name: 'podtls-bundle-default' })).toHaveLength(1));
  await rig.stop();
  const other = versionOneRoot().cert;
  rig.cluster.put(CONFIG_MAPS, {
    metadata: { namespace: NAMESPACE, name: 'podtls-trust' },
    data: { 'class.default.crt': other },
  });
  expect(await api.run('ca', 'export', 'default')).toMatchObject({ code: 0, stdout: bundle, stderr: '' });
  expect(await api.run('ca', 'export', 'nope')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('no CredentialClass'),
  });

  await rig.cluster.delete(CONFIG_MAPS, { namespace: rig.namespace, name: 'podtls-bundle-default' });
  expect(await api.run('ca', 'export', 'default')).toMatchObject({
    stdout: other,
    stderr: expect.stringContaining('editors'),
  });
  expect(await api.run('ca', 'export', 'default', '-n', 'empty')).toMatchObject({ code: 1, stdout: '' });
  api.forbidden.push('configmaps');
  expect(await api.run('ca', 'export', 'default')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('with -n'),
  });
});

test('a ClusterTrustBundle uses the version that is served, holds only CAs, and is missed where there is none', async () => {
  const cluster = installedCluster();
  let served = 'none';
  cluster.intercept('apply', async (proceed, resource) => {
    if (resource.kind === 'ClusterTrustBundle' && !resource.apiVersion.endsWith(served)) throw new ApiError(404, 'no');
    return proceed();
  });
  const rig = await startRig({ cluster });
  const bundles = () => cluster.list({ plural: 'clustertrustbundles' });
  cluster.put(CONFIG_MAPS, {
    metadata: { namespace: rig.namespace, name: 'old' },
    data: { 'ca.crt': versionOneRoot().cert },
  });
  rig.putClass('default', { trust: { clusterTrustBundle: true }, additionalTrust: [{ configMapName: 'old' }] });
  await rig.clock.advanceUntil(() =>
    expect(conditionOf(rig, 'TrustPublished').message).toMatch(/does not serve that API/),
  );
  expect(conditionOf(rig, 'Ready').status).toBe('True');

  served = 'v1alpha1';
  await rig.clock.advanceUntil(() => expect(conditionOf(rig, 'TrustPublished')).toBeUndefined());
  expect(bundles().map(({ spec }) => [spec.signerName, rootsIn(spec.trustBundle)])).toEqual([['podtls.io/default', 1]]);
  rig.putClass('default');
  await eventually(() => expect(bundles()).toEqual([]));
});
