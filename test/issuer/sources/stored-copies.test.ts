/** What podtls remembers for a class serves that class alone. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ApiError } from '../../../kube/cluster.ts';
import { CLASSES, CONFIG_MAPS, SECRETS } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { base64, makeCa, secretData } from '../../support/pki.ts';
import { eventually } from '../../support/rig.ts';
import { conditionOf, statusOf, trustOf } from '../controllers/trust-bundles/support.ts';
import { IMPORTED, startAdmin, TRUST } from './support.ts';

const [root, other] = [makeCa('Root'), makeCa('Other')];
const CERT_MANAGER = { source: { certManager: { issuerRef: { name: 'corp' } } } };
const OURS = { label: { key: 'app.kubernetes.io/managed-by', value: 'podtls-issuer' } };

/** As a watch shows a class that was deleted and created again between two of its events. */
const recreate = (admin, spec) => admin.putClass('own', spec, { uid: randomUUID(), creationTimestamp: new Date() });
const remove = ({ cluster, namespace }, resource, name) => cluster.delete(resource, { namespace, name });
const says = (admin, reason, pattern) =>
  eventually(async () => expect((await admin.condition(reason)).message).toMatch(pattern));

async function startWithCopies() {
  const admin = await startAdmin();
  admin.putCa(root);
  admin.putRoots(other.cert);
  admin.putClass('own', { ...IMPORTED, ...TRUST });
  await admin.ownPod({ name: 'first' });
  return admin;
}

test.each([
  ['a new class of that name', (admin) => recreate(admin, IMPORTED)],
  ['another Secret', (admin) => admin.putClass('own', { source: { importedCA: { secretName: 'missing' } } })],
])('the copy of an imported CA does not serve %s', async (_, change) => {
  const admin = await startWithCopies();
  await remove(admin, SECRETS, 'own-ca');
  await says(admin, 'CAInvalid', /still signs/);
  expect(statusOf(admin, 'own').ca.notBefore).toMatch(/^\d{4}-/);
  change(admin);
  await says(admin, 'CAInvalid', /Nothing is signed/);
  await admin.ownPod({ wait: false });
  await admin.event('ClassNotReady');
});

test('a backup by label brings every copy to a new cluster, where each serves one class', async () => {
  const first = await startWithCopies();
  await remove(first, SECRETS, 'own-ca');
  await remove(first, CONFIG_MAPS, 'roots');
  await says(first, 'TrustMissing', /goes on/);
  const backup = first.cluster.list(SECRETS, OURS);
  expect(backup).toEqual(first.cluster.list(SECRETS));

  const cluster = installedCluster();
  for (const { metadata, data } of backup)
    cluster.put(SECRETS, { metadata: { namespace: metadata.namespace, name: metadata.name }, data });
  const second = await startAdmin({ cluster });
  second.putClass('own', { ...IMPORTED, ...TRUST });
  expect((await second.ownPod()).read('ca.crt')).toBe(root.cert + other.cert);
  recreate(second, IMPORTED);
  await says(second, 'CAInvalid', /Nothing is signed/);
});

test('additionalTrust goes on with its last good roots after a restart, but not for a new class', async () => {
  const first = await startWithCopies();
  await first.stop();
  first.putRoots('damaged');
  const second = await startAdmin({ cluster: first.cluster });
  await says(second, 'TrustMissing', /goes on with its last good roots/);
  expect((await second.ownPod()).read('ca.crt')).toBe(root.cert + other.cert);

  recreate(second, { ...IMPORTED, ...TRUST });
  await says(second, 'TrustMissing', /Nothing is issued/);
});

test('a copy that cannot be written is a warning', async () => {
  const admin = await startAdmin();
  admin.cluster.intercept('create', (proceed, _resource, object) =>
    object.metadata.name?.includes('additional') ? Promise.reject(new ApiError(403, 'quota')) : proceed(),
  );
  admin.putRoots(other.cert);
  admin.putClass('own', TRUST);
  await admin.condition('Ready');
  expect(conditionOf(admin, 'StateStored', 'own').message).toMatch(/podtls-additional-trust-own .*quota/);
});

test('a wider policy never meets the signer of the spec before it', async () => {
  const admin = await startAdmin();
  admin.putCa(root);
  admin.putClass('own', { ...IMPORTED, namespaceSelector: { matchLabels: { team: 'vault' } } });
  await admin.condition('Ready');
  const starting = admin.ownPod();
  await admin.event('ClassNotAllowed');
  admin.cluster.intercept('create', (proceed) => sleep(500).then(() => proceed()));
  admin.putClass('own');
  expect((await starting).certificate().issuer).toContain('podtls own');
  expect(admin.log().filter(({ audit }) => audit)).toHaveLength(1);
});

test('a CA that was restored without the label gets it', async () => {
  const admin = await startAdmin();
  const { data } = await eventually(() => ({
    data: { ...admin.cluster.list(SECRETS, { name: 'podtls-ca-default' })[0].data },
  }));
  admin.cluster.put(SECRETS, { metadata: { namespace: admin.namespace, name: 'podtls-ca-default' }, data });
  await eventually(() =>
    expect(admin.cluster.list(SECRETS, { name: 'podtls-ca-default', ...OURS })[0].data).toEqual(data),
  );
});

describe.each([
  ['imported', IMPORTED, secretData(root)],
  ['roots', CERT_MANAGER, { 'ca.crt': base64(root.cert) }],
])('podtls-%s-CLASS as release 0.1.0 stored it', (kind, spec, data) => {
  async function start(madeAt) {
    const cluster = installedCluster();
    const classMadeAt = '2025-06-01T00:00:00Z';
    cluster.put(CLASSES, {
      metadata: { name: 'own', creationTimestamp: classMadeAt },
      spec: { namespaceSelector: {}, ...spec },
    });
    const name = `podtls-${kind}-own`;
    cluster.put(SECRETS, { metadata: { namespace: 'podtls', name, creationTimestamp: madeAt }, data });
    const admin = await startAdmin({ cluster, settings: { certManager: true } });
    await eventually(() => expect(conditionOf(admin, 'Ready', 'own').reason).toMatch(/Ready|CAInvalid/));
    return admin;
  }

  test('is adopted by the class that it was made for, and by no later one', async () => {
    const admin = await start('2025-06-01T00:00:00Z');
    await eventually(() => expect(trustOf(admin)['class.own.crt']).toBe(root.cert));
    // Only the UID tells this class from the one before.
    admin.putClass('own', spec, { uid: randomUUID() });
    await admin.ownPod({ annotations: { 'trust-only': 'true' }, wait: false });
    await admin.event('ClassNotReady');
  });

  test('is ignored if it is older than the class', async () => {
    const admin = await start('2025-05-31T00:00:00Z');
    await admin.ownPod({ annotations: { 'trust-only': 'true' }, wait: false });
    await admin.event('ClassNotReady');
  });
});
