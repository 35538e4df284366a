import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { SECRETS } from '../../../kube/resources.ts';
import { verifyStrictly } from '../../support/openssl.ts';
import { makeCa } from '../../support/pki.ts';
import { eventually, testClock } from '../../support/rig.ts';
import { IMPORTED, startAdmin, TRUST } from './support.ts';

const root = makeCa('Root');
const sub = makeCa('Sub', { parent: root });
const other = makeCa('Other');

async function startWith(ca, roots?, options?) {
  const admin = await startAdmin(options);
  admin.putCa(ca, roots);
  admin.putClass('own', IMPORTED);
  await admin.condition('Ready');
  return admin;
}

test('a pod waits for a missing Secret, and starts when it appears', async () => {
  const admin = await startAdmin();
  admin.putClass('own', IMPORTED);
  expect((await admin.condition('CAInvalid')).message).toMatch(/podtls\/own-ca.*does not exist/);
  const starting = admin.ownPod();
  admin.putCa(sub, root.cert);
  const pod = await starting;
  expect(pod.read('ca.crt')).toBe(root.cert);
  expect(verifyStrictly(pod.read('tls.crt'), root.cert)).toContain('OK');
});

test('a bad update keeps the last good CA, also across a restart, and a good one takes over', async () => {
  const first = await startWith(sub, root.cert);
  first.putCa({ cert: other.cert, key: sub.key });
  const { status, message } = await first.condition('CAInvalid');
  expect([status, message]).toEqual(['False', expect.stringMatching(/does not match.*last good CA still signs/)]);
  expect(verifyStrictly((await first.ownPod({ name: 'before' })).read('tls.crt'), root.cert)).toContain('OK');
  await first.stop();

  const second = await startAdmin({ cluster: first.cluster });
  const pod = await second.ownPod();
  expect(verifyStrictly(pod.read('tls.crt'), root.cert)).toContain('OK');

  second.putCa(other);
  await second.condition('Ready');
  await eventually(() => expect(pod.read('ca.crt')).toBe(other.cert));
  expect(verifyStrictly(pod.read('tls.crt'), other.cert)).toContain('OK');
  expect(JSON.stringify([first.log(), second.log()])).not.toContain(sub.key.split('\n')[2]);
});

test('deleting the Secret and its copy stops the signing', async () => {
  const admin = await startWith(root);
  for (const name of ['own-ca', 'podtls-imported-own'])
    await admin.cluster.delete(SECRETS, { namespace: admin.namespace, name });
  await eventually(async () => expect((await admin.condition('CAInvalid')).message).toMatch(/Nothing is signed/));
});

test('a CA near its end cuts the leaf short, warns, and causes no storm', async () => {
  const clock = testClock();
  const brief = makeCa('Brief', { to: 3600 });
  const end = Date.parse(new X509Certificate(brief.cert).validTo);
  const admin = await startWith(brief, undefined, { clock });
  const pod = await admin.ownPod({ sidecar: { clock } });
  expect(Date.parse(pod.certificate().validTo)).toBe(end);
  expect(await admin.event('CAExpiring')).toMatch(/cut short.*renew that CA/);

  // The CA's last hour, in steps that each pass a renewal. A restart makes the sidecar look at the clock.
  for (const left of [1000, 280, 70]) {
    const { serialNumber } = pod.certificate();
    await pod.stopSidecar();
    clock.offset = end - left * 1000 - Date.now();
    pod.startSidecar({ podIPs: ['10.0.0.7', 'fd00::7'], clock });
    await eventually(() => expect(pod.certificate().serialNumber).not.toBe(serialNumber));
  }
  clock.offset = end - 4000 - Date.now();
  admin.putRoots(brief.cert);
  expect((await admin.condition('CAInvalid')).message).toMatch(/expires at|expired/);
  expect(admin.log().filter(({ audit }) => audit)).toHaveLength(4);
  expect(
    admin
      .events()
      .map(({ reason }) => reason)
      .filter((reason) => reason === 'CAExpiring'),
  ).toHaveLength(1);
});

test('a name or usage that the CA may not sign is refused with the fix', async () => {
  const extensions = { nameConstraints: 'critical,permitted;URI:example.org', extendedKeyUsage: 'serverAuth' };
  const admin = await startWith(makeCa('Narrow', { parent: root, extensions }), root.cert);
  await admin.ownPod({ name: 'named', wait: false, annotations: { names: 'spiffe', usages: 'server' } });
  await admin.ownPod({ name: 'client', wait: false });
  expect(await admin.event('NameNotAllowed', 'named')).toMatch(/CN=Narrow.*URI:spiffe:.*podtls.io\/names/);
  expect(await admin.event('UsageNotAllowed', 'client')).toMatch(/usage client.*podtls.io\/usages/);
  expect(admin.log().filter(({ audit }) => audit)).toEqual([]);
  const pod = await admin.ownPod({ annotations: { usages: 'server' } });
  expect(verifyStrictly(pod.read('tls.crt'), root.cert, '-purpose', 'sslserver')).toContain('OK');
});

test('a damaged additionalTrust keeps the last good roots', async () => {
  const admin = await startWith(root);
  admin.putRoots(other.cert);
  admin.putClass('own', { ...IMPORTED, ...TRUST });
  const pod = await admin.ownPod();
  await eventually(() => expect(pod.read('ca.crt')).toBe(root.cert + other.cert));
  admin.putRoots(other.cert.slice(0, 300));
  expect((await admin.condition('TrustMissing')).message).toMatch(/podtls\/roots.*cut off/);
  expect((await admin.ownPod({ name: 'later' })).read('ca.crt')).toBe(root.cert + other.cert);
});

test('a class moves to a managed CA that was made ahead, and both roots verify in either order', async () => {
  const admin = await startWith(root);
  const old = await admin.ownPod();
  const oldLeaf = old.read('tls.crt');

  admin.putClass('next');
  const made = await eventually(() => admin.cluster.list(SECRETS, { name: 'podtls-ca-next' })[0].data);
  const nextRoot = (await admin.startPod({ name: 'next', annotations: { class: 'next' } })).read('ca.crt');
  admin.cluster.put(SECRETS, { metadata: { namespace: admin.namespace, name: 'podtls-ca-own' }, data: made });
  admin.putRoots(root.cert + nextRoot);
  admin.putClass('own', { ...IMPORTED, ...TRUST });
  await eventually(() => expect(old.read('ca.crt')).toBe(root.cert + nextRoot));

  admin.putClass('own', TRUST);
  await eventually(() => expect(old.read('ca.crt')).toBe(nextRoot + root.cert));
  expect(old.read('tls.crt')).toBe(oldLeaf);
  const newLeaf = (await admin.ownPod({ name: 'new' })).read('tls.crt');
  expect(verifyStrictly(newLeaf, nextRoot)).toContain('OK');
  for (const bundle of [root.cert + nextRoot, nextRoot + root.cert])
    for (const leaf of [oldLeaf, newLeaf]) expect(verifyStrictly(leaf, bundle)).toContain('OK');
});
