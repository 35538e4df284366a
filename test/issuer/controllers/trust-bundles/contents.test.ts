import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { CLASSES, CONFIG_MAPS, SECRETS, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../../../kube/resources.ts';
import { installedCluster } from '../../../../rig/local-podtls.ts';
import { DAY, HOUR } from '../../../support/ca-world.ts';
import { verifyStrictly } from '../../../support/openssl.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../../../support/rig.ts';

const SPEC = { lifetime: { default: '1h', max: '1h' } };

const trustOf = ({ cluster }, namespace = NAMESPACE) =>
  cluster.list(CONFIG_MAPS, { namespace, name: 'podtls-trust' })[0]?.data;
const secretOf = ({ cluster }, name) => cluster.list(SECRETS, { name })[0];
const rootsOf = (rig, name) =>
  JSON.parse(atob(secretOf(rig, name).data['ca.json'])).generations.map(({ certificate }) => certificate);
const statusOf = ({ cluster }) => cluster.list(CLASSES, { name: 'default' })[0].status;
const rotate = (rig, value) => rig.putClass('default', SPEC, { annotations: { 'podtls.io/rotate': value } });

test('podtls-trust holds the roots of the classes that its namespace may use', async () => {
  const rig = await startRig();
  rig.cluster.put(SERVICES, {
    metadata: { namespace: rig.namespace, name: 'podtls-issuer' },
    spec: { clusterIPs: ['10.96.0.9'] },
  });
  rig.putClass('ovn', { namespaceSelector: { matchLabels: { team: 'network' } } });
  for (const name of ['kube-system', rig.namespace]) rig.putNamespace(name);
  rig.putNamespace('outside', { 'podtls.io/injection': 'disabled' });
  rig.putNamespace('network', { team: 'network' });
  const common = () => ({
    'ca.crt': rootsOf(rig, 'podtls-ca-default').join(''),
    'class.default.crt': rootsOf(rig, 'podtls-ca-default').join(''),
    'issuer-ca.crt': rootsOf(rig, 'podtls-serving-ca').join(''),
    'issuer-address': '10.96.0.9',
  });
  await eventually(() => {
    expect(trustOf(rig, 'network')).toEqual({ ...common(), 'class.ovn.crt': rootsOf(rig, 'podtls-ca-ovn').join('') });
    expect(trustOf(rig)).toEqual(common());
  });
  expect(rig.cluster.list(CONFIG_MAPS, { name: 'podtls-trust' })).toHaveLength(2);

  rig.putNamespace('network');
  rig.cluster.put(CONFIG_MAPS, {
    metadata: { namespace: NAMESPACE, name: 'podtls-trust' },
    data: { 'ca.crt': 'edited' },
  });
  await eventually(() => expect([trustOf(rig), trustOf(rig, 'network')]).toEqual([common(), common()]));
});

test('a replica that cannot read a CA leaves its published roots alone', async () => {
  const first = await startRig();
  const before = await eventually(() => trustOf(first)['class.default.crt'].toString());
  await first.stop();
  first.cluster.put(SECRETS, { ...secretOf(first, 'podtls-ca-default'), data: {} });

  const second = await startRig({ cluster: first.cluster });
  second.putClass('other');
  await eventually(() => expect(trustOf(second)).toHaveProperty(['class.other.crt']));
  await eventually(() => expect(statusOf(second).conditions[0].reason).toBe('CAUnreadable'));
  expect(trustOf(second)).toMatchObject({ 'ca.crt': before, 'class.default.crt': before });
});

test('a running pod gets the next root at once, and both roots verify in either order', async () => {
  const cluster = installedCluster();
  cluster.put(CLASSES, {
    metadata: { name: 'default' },
    spec: { namespaceSelector: {}, source: { managedCA: {} }, ...SPEC },
  });
  const clock = testClock();
  const rig = await startRig({ cluster, clock });
  const pod = await rig.startPod();
  const oldLeaf = pod.read('tls.crt');
  rotate(rig, '1');
  await eventually(() => expect(pod.read('ca.crt').match(/BEGIN/g)).toHaveLength(2));
  expect(pod.read('tls.crt')).toBe(oldLeaf);

  await eventually(() => expect(statusOf(rig).ca.stage).toBe('Waiting'));
  clock.offset = HOUR + 1000;
  // A jump of the clock wakes nothing, but any change of a class does.
  rig.putClass('other');
  await eventually(() => expect(statusOf(rig).ca.stage).toBe('Retiring'));
  const later = await rig.startPod({ name: 'later', sidecar: { clock }, wait: false });
  const newLeaf = await eventually(() => later.read('tls.crt'));
  const roots = rootsOf(rig, 'podtls-ca-default');
  for (const [index, leaf] of [oldLeaf, newLeaf].entries()) {
    const { issuer, validTo } = new X509Certificate(leaf);
    expect(issuer).toBe(new X509Certificate(roots[index]).subject);
    const time = ['-attime', `${Date.parse(validTo) / 1000 - 60}`];
    for (const bundle of [roots, roots.toReversed()])
      expect(verifyStrictly(leaf, bundle.join(''), ...time)).toContain('OK');
  }
});

test("the serving CA rotates on its timer, and the caBundle always vouches for the webhook's certificate", async () => {
  const clock = testClock();
  const rig = await startRig({ clock, settings: { servingCA: { lifetime: '8d', leafLifetime: '2d' } } });
  const caBundle = () => atob(rig.cluster.list(WEBHOOK_CONFIGURATIONS)[0].webhooks[0].clientConfig.caBundle ?? '');
  const leaf = () => atob(secretOf(rig, 'podtls-webhook-tls').data['tls.crt']);
  const issuers = new Set();
  await eventually(() => expect(caBundle()).toContain('BEGIN'));
  for (let day = 1; day <= 12; day++) {
    const before = { bundle: caBundle(), leaf: leaf() };
    clock.offset += DAY + 60_000;
    // A jump of the clock wakes nothing, but any change in podtls's namespace does.
    rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: rig.namespace, name: 'tick' }, data: { day: `${day}` } });
    await eventually(() => {
      expect(leaf()).not.toBe(before.leaf);
      expect(caBundle()).toBe(rootsOf(rig, 'podtls-serving-ca').join(''));
      expect(rig.log().findLast(({ msg }) => msg === 'serving CA stage').stage).not.toBe('Publishing');
    });
    expect(verifyStrictly(leaf(), before.bundle, '-attime', `${Math.floor(clock.now() / 1000)}`)).toContain('OK');
    issuers.add(new X509Certificate(leaf()).issuer);
  }
  expect(issuers.size).toBe(3);
});

test('a running pod leaves a dropped root at once, and follows a restored backup', async () => {
  const rig = await startRig();
  const pod = await rig.startPod();
  const { data } = secretOf(rig, 'podtls-ca-default');
  const oldRoot = pod.read('ca.crt');
  rig.putClass('default', {}, { annotations: { 'podtls.io/distrust': new X509Certificate(oldRoot).fingerprint256 } });
  await eventually(() => {
    expect(pod.read('ca.crt')).not.toContain(oldRoot);
    expect(trustOf(rig)['ca.crt']).toBe(pod.read('ca.crt'));
  });
  expect(verifyStrictly(pod.read('tls.crt'), pod.read('ca.crt'))).toContain('OK');

  rig.putClass('default');
  rig.cluster.put(SECRETS, { ...secretOf(rig, 'podtls-ca-default'), data });
  await eventually(() => expect(pod.read('ca.crt')).toBe(oldRoot));
  expect(verifyStrictly(pod.read('tls.crt'), oldRoot)).toContain('OK');
});
