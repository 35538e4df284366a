import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLASSES } from '../../../../kube/resources.ts';
import { ROUTES } from '../../../../shared/contract/protocol.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../../../support/rig.ts';

function statusWith(rig, name, reason) {
  return eventually(async () => {
    const { status } = await rig.cluster.get(CLASSES, { name });
    expect(status.conditions).toMatchObject([{ type: 'Ready', reason }]);
    return status;
  });
}

async function answer(rig, pod, request = {}) {
  const body = { request: { credential: 'default', class: 'default', names: ['pod'], ...request }, podIPs: [] };
  return (await rig.call(ROUTES.offer, pod, { ...body, renewal: true })).body;
}

test('another replica, started later, leaves the Ready condition as it is', async () => {
  const first = await startRig();
  const before = await statusWith(first, 'default', 'Ready');
  const second = await startRig({ cluster: first.cluster, clock: testClock({ offset: 60_000 }) });
  await second.startPod();
  expect(await statusWith(first, 'default', 'Ready')).toEqual(before);
});

test('a replica that lost the race to make the CA, and has not seen it yet, does not take Ready back', async () => {
  const first = await startRig();
  const { cluster } = first;
  // The first replica's watches have begun, so this reaches only those of the second.
  cluster.intercept('watch', (proceed, _resource, _scope, handler) => {
    const put = handler.put.bind(handler);
    handler.put = (object) => object.metadata.name === 'podtls-ca-default' || put(object);
    proceed();
  });
  const before = await statusWith(first, 'default', 'Ready');
  const { metadata } = await cluster.get(CLASSES, { name: 'default' });
  const second = await startRig({ cluster });
  const pod = await second.createPod();
  await eventually(async () => expect((await answer(second, pod)).code).toBe('ClassNotReady'));
  expect(await cluster.get(CLASSES, { name: 'default' })).toMatchObject({ metadata, status: before });
});

test('an edit that breaks a class stops its issuing, keeps its CA, and leaves the others alone', async () => {
  const rig = await startRig();
  rig.putClass('other');
  const pod = await rig.startPod();
  const { trust } = await answer(rig, pod);

  rig.putClass('default', { source: { managedCA: { lifetime: 'a year' } } });
  const { conditions } = await statusWith(rig, 'default', 'InvalidSpec');
  expect(conditions[0]).toMatchObject({ status: 'False', message: expect.stringContaining('managedCA.lifetime') });
  expect((await answer(rig, pod)).code).toBe('ClassNotReady');
  await statusWith(rig, 'other', 'Ready');
  expect((await answer(rig, pod, { class: 'other' })).grant.kind).toBe('certificates');

  rig.putClass('default');
  await statusWith(rig, 'default', 'Ready');
  expect((await answer(rig, pod)).trust).toBe(trust);
});

test('a running pod loses the class with its namespace label, its usage, or the class itself', async () => {
  const rig = await startRig();
  rig.putNamespace(NAMESPACE, { team: 'a' });
  rig.putClass('default', { namespaceSelector: { matchLabels: { team: 'a' } }, usages: ['client'] });
  const pod = await rig.startPod();
  await eventually(() => expect(pod.certificate().keyUsage).toEqual(['1.3.6.1.5.5.7.3.2']));
  expect(await answer(rig, pod, { usages: ['server'] })).toMatchObject({
    code: 'UsageNotAllowed',
    message: expect.stringContaining('spec.usages'),
  });

  rig.putNamespace(NAMESPACE, { team: 'b' });
  expect((await answer(rig, pod)).code).toBe('ClassNotAllowed');
  await rig.cluster.delete(CLASSES, { name: 'default' });
  expect((await answer(rig, pod)).code).toBe('ClassNotFound');
  expect(pod.certificate().checkIP('10.0.0.7')).toBeDefined();
});

test('trust-only gives the bundle and no key, without waiting for an IP', async () => {
  const rig = await startRig();
  const pod = await rig.createPod({ annotations: { 'trust-only': 'true' } });
  pod.startSidecar({ podIPs: ['10.0.0.7'] });
  expect(await pod.gate(['10.0.0.7'], 30_000)).toBeUndefined();
  expect(readdirSync(pod.directory()).filter((file) => !file.startsWith('.'))).toEqual(['ca.crt']);
  expect(pod.read('ca.crt')).toBe((await rig.startPod({ name: 'server' })).read('ca.crt'));
});

test('a class whose additional trust is missing says which ConfigMap to create', async () => {
  const rig = await startRig();
  rig.putClass('joined', { additionalTrust: [{ configMapName: 'old-roots' }] });
  const { conditions } = await statusWith(rig, 'joined', 'TrustMissing');
  expect(conditions[0].message).toContain('podtls/old-roots does not exist');
});
