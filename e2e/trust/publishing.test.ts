// Takes about 60 s.
/** On a cluster of its own, since it needs feature gates, and makes `podtls status` fail. */
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { bundleOf, rootsIn } from '../../test/issuer/controllers/trust-bundles/support.ts';
import { putRoots } from '../sources/support/class-setup.ts';
import { type Cluster, dedicatedCluster, eventually } from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';

const GATES = '--feature-gates=ClusterTrustBundle=true,ClusterTrustBundleProjection=true';
let cluster: Cluster;

beforeAll(async () => {
  cluster = await dedicatedCluster({
    quickSync: true,
    apiServerFlags: [GATES, '--runtime-config=certificates.k8s.io/v1beta1/clustertrustbundles=true'],
    controllerFlags: [GATES],
    kubeletFlags: [GATES],
  });
});

const warningOf = async (name) =>
  (await cluster.get('CredentialClass', name)).status.conditions.find(({ type }) => type === 'TrustPublished');

test("a pod with no sidecar mounts a class's ClusterTrustBundle, through a rotation", async () => {
  const { name, ns, rotate } = await managedClass(cluster, 'bundle', '1h');
  await cluster.patch('CredentialClass', name, { spec: { trust: { clusterTrustBundle: true } } });
  const bundles = () => cluster.kubectl('get', 'clustertrustbundles', '-o', 'name');
  await eventually(async () => expect(await bundles()).toContain(`podtls.io:${name}:bundle`));
  const outside = await cluster.namespace({ injection: false });
  const clusterTrustBundle = { signerName: `podtls.io/${name}`, labelSelector: {}, path: 'ca.crt' };
  await outside.startPod({
    inject: false,
    container: { volumeMounts: [{ name: 'roots', mountPath: '/roots' }] },
    spec: { volumes: [{ name: 'roots', projected: { sources: [{ clusterTrustBundle }] } }] },
  });
  expect((await rotate()).code).toBe(0);
  // The kubelet shuffles them.
  const ids = (pem) =>
    pem
      .split(/(?=-----BEGIN)/)
      .map((each) => new X509Certificate(each).fingerprint256)
      .sort();
  const published = ids(await ns.trust(`class.${name}.crt`));
  expect(published).toHaveLength(2);
  await eventually(async () => expect(ids(await outside.readFile('app', '/roots/ca.crt'))).toEqual(published));

  await cluster.patch('CredentialClass', name, { spec: { trust: null } });
  await eventually(async () => expect(await bundles()).not.toContain(name));
});

test("an editor's spoilt podtls-trust holds up no rotation, and is named", async () => {
  const { name, ns, rotate, podtls } = await managedClass(cluster, 'spoilt', '1h');
  await ns.trust(`class.${name}.crt`);
  await ns.kubectl('create', 'rolebinding', 'editor', '--clusterrole=edit', '--user=editor');
  const spoil = (metadata) => ns.as('editor').patch('ConfigMap', 'podtls-trust', { metadata });
  const labels = Object.fromEntries(
    Array.from({ length: 11_000 }, (_, at) => [`${at}`.padEnd(63, 'k'), 'v'.repeat(63)]),
  );
  await eventually(() => spoil({ labels }));
  // The largest annotation that etcd still takes leaves no room for a second root.
  for (let size = 0, step = 2 ** 17; step >= 128; step /= 2)
    size += await spoil({ annotations: { filler: 'x'.repeat(size + step) } }).then(
      () => step,
      () => 0,
    );
  expect((await rotate()).stdout).toContain('Started a rotation');
  await eventually(async () => expect((await warningOf(name)).message).toMatch(new RegExp(`${ns.name} .*500`)));
  expect(await podtls('status')).toMatchObject({ code: 1, stdout: expect.stringContaining(ns.name) });

  await ns.as('editor').delete('ConfigMap', 'podtls-trust');
  await eventually(async () => expect(await warningOf(name)).toBeUndefined());
  expect(rootsIn(await ns.trust(`class.${name}.crt`))).toBe(2);
});

test('a namespace that has opted out loses a root that is distrusted afterwards', async () => {
  const { name, ns, rotate } = await managedClass(cluster, 'opted-out', '1h');
  const before = await ns.trust(`class.${name}.crt`);
  await cluster.kubectl('label', 'namespace', ns.name, 'podtls.io/injection-');
  expect((await rotate('--distrust', 'all')).code).toBe(0);
  await eventually(async () => expect(await ns.trust(`class.${name}.crt`)).not.toContain(before));
});

test('of five classes with as many roots as the public ones, one does not fit, and nothing else suffers', async () => {
  await putRoots(cluster, 'public', bundleOf(220_000));
  const names = ['a', 'b', 'c', 'd', 'e'];
  const spec = { namespaceSelector: {}, additionalTrust: [{ configMapName: 'public' }], source: { managedCA: {} } };
  for (const name of names)
    await cluster.create({ apiVersion: 'podtls.io/v1alpha1', kind: 'CredentialClass', metadata: { name }, spec });
  const ns = await cluster.namespace();
  const findLeftOut = async () => {
    const { data } = await ns.get('ConfigMap', 'podtls-trust');
    const missing = names.filter((name) => !data[`class.${name}.crt`]);
    expect(missing).toHaveLength(1);
    for (const name of [...names, 'default'])
      expect((await warningOf(name))?.reason).toBe(name === missing[0] ? 'BundleTooLarge' : undefined);
    return missing[0];
  };
  const leftOut = await eventually(findLeftOut);
  await ns.startPod({ annotations: { 'big.podtls.io/class': leftOut } });
  const rotate = (name, timeout) =>
    cluster.attempt([process.execPath, 'dist/podtls.cjs', 'ca', 'rotate', name, '--timeout', timeout]);
  expect((await rotate('default', '1m')).code).toBe(0);
  expect(await rotate(leftOut, '3s')).toMatchObject({ code: 1, stderr: expect.stringContaining('podtls status') });
  expect(await findLeftOut()).toBe(leftOut);
});
