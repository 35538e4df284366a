// Takes about 170 s.
/** Clusters and nodes that are not as the issuer expects. The tests share one cluster, and run in order. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { killContainer, podsOf } from '../support/disrupt.ts';
import {
  type Cluster,
  dedicatedCluster,
  eventually,
  installPodtls,
  isReady,
  type Namespace,
  PODTLS_NAMESPACE,
  upgradePodtls,
} from '../support/index.ts';
import { startWitnesses } from '../support/witness.ts';

const HOUR = 3_600_000;
const CLOCK_OFFSETS = [4000 * 24 * HOUR, 0, -2 * HOUR, 0];

let cluster: Cluster;
let ns: Namespace;

const own = () => cluster.in(PODTLS_NAMESPACE);
const podtls = (...args: string[]) => cluster.attempt([process.execPath, 'dist/podtls.cjs', ...args]);
const status = async () => JSON.parse((await podtls('status', '-o', 'json')).stdout);

function withPreload(...extraEnv) {
  return {
    issuer: {
      extraEnv: [{ name: 'NODE_OPTIONS', value: '--require=/preload/preload.cjs' }, ...extraEnv],
      extraVolumes: [{ name: 'preload', configMap: { name: 'preload' } }],
      extraVolumeMounts: [{ name: 'preload', mountPath: '/preload' }],
    },
  };
}

async function tokenReviews() {
  const samples = (await cluster.kubectl('get', '--raw', '/metrics')).matchAll(
    /^apiserver_request_total\{.*resource="tokenreviews".*\} (\d+)$/gm,
  );
  return [...samples].reduce((sum, [, count]) => sum + Number(count), 0);
}

beforeAll(async () => {
  cluster = await dedicatedCluster({ install: false, quickSync: true });
  writeFileSync(join(cluster.dir, 'kube-apiserver.flags'), `--service-account-key-file ${cluster.dir}/pki/sa.pub`);
  await cluster.restartApiServer();
  await cluster.kubectl('create', 'namespace', PODTLS_NAMESPACE);
  const data = { 'preload.cjs': readFileSync(join(import.meta.dirname, 'issuer-preload.cjs'), 'utf8') };
  await own().create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'preload' }, data });
  await installPodtls(cluster, {
    values: withPreload({ name: 'CLOCK_OFFSETS', value: JSON.stringify(CLOCK_OFFSETS) }),
  });
  ns = await cluster.namespace();
});

test('an API server that lists its key twice: pods are served, with no TokenReview', async () => {
  const { keys } = JSON.parse(await cluster.kubectl('get', '--raw', '/openid/v1/jwks'));
  expect(keys).toEqual([keys[0], keys[0]]);
  const before = await tokenReviews();
  await ns.startPod({ name: 'twice' });
  expect(await tokenReviews()).toBe(before);
  expect(await status()).toMatchObject({ healthy: true, tokenVerification: { method: 'keys' } });
});

test('a replica whose clock is off stores nothing, turns unready and says why, and no certificate runs out', async () => {
  const annotations = { 'podtls.io/lifetime': '20s' };
  const witnesses = await startWitnesses(ns, [
    { name: 'one', annotations },
    { name: 'two', annotations },
  ]);
  const reports = () => Promise.all(witnesses.map((each) => each.report()));
  const stored = async () => [
    (await own().list('Secret')).map(({ metadata }) => [metadata.name, metadata.resourceVersion]),
    (await ns.get('ConfigMap', 'podtls-trust')).data,
    (await cluster.get('CredentialClass', 'default')).status.conditions,
  ];
  const before = await stored();
  const replicas = await podsOf(cluster, 'issuer');
  const setClock = (replica) => killContainer(cluster, replica, 'SIGUSR2');
  const saysOff = (replica, amount) =>
    eventually(async () =>
      expect((await status()).problems.join()).toContain(
        `ClockOff at ${replica.metadata.name}: its clock is ${amount}`,
      ),
    );
  const recovers = () => eventually(async () => expect((await status()).problems).toEqual([]));

  // A few seconds far ahead, on each replica in turn. The pods are then all with the first.
  for (const replica of replicas) {
    await setClock(replica);
    await own().create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { generateName: 'wake-' } });
    await saysOff(replica, '4000d ahead');
    await setClock(replica);
    await recovers();
  }

  const [first] = replicas;
  const counts = (await reports()).map(({ certificates }) => certificates);
  await setClock(first);
  await saysOff(first, '2h behind');
  await eventually(async () => expect(isReady(await own().get('Pod', first.metadata.name))).toBe(false));
  await eventually(async () => (await reports()).every(({ certificates }, index) => certificates >= counts[index] + 2));
  await setClock(first);
  await recovers();
  expect((await reports()).map(({ failures }) => failures)).toEqual([[], []]);
  expect(await stored()).toEqual(before);
  for (const { name } of witnesses) await ns.delete('Pod', name);
});

test('an API server that does not publish its signing key: pods are served through TokenReview', async () => {
  await upgradePodtls(cluster, { values: withPreload({ name: 'HIDE_SIGNING_KEY', value: '1' }) });
  const before = await tokenReviews();
  await ns.startPod({ name: 'reviewed' });
  expect(await tokenReviews()).toBeGreaterThan(before);
  await eventually(async () =>
    expect(await status()).toMatchObject({ healthy: true, tokenVerification: { method: 'review' } }),
  );
});

test("podtls's namespace is deleted and podtls installed again: no new CA until a restore or a distrust", async () => {
  const other = { namespaceSelector: {}, source: { managedCA: {} } };
  await cluster.create({
    apiVersion: 'podtls.io/v1alpha1',
    kind: 'CredentialClass',
    metadata: { name: 'other' },
    spec: other,
  });
  const roots = () => Promise.all(['default', 'other'].map((name) => ns.trust(`class.${name}.crt`)));
  const reasons = async () => (await cluster.list('CredentialClass')).map(({ status }) => status.conditions[0].reason);
  const before = await roots();
  const { data } = await own().get('Secret', 'podtls-ca-other');

  await cluster.kubectl('delete', 'namespace', PODTLS_NAMESPACE);
  // Helm 4 waits for the class to be ready.
  const installing = installPodtls(cluster);
  installing.catch(() => {});
  await eventually(async () => expect(await reasons()).toEqual(['CAMissing', 'CAMissing']));
  expect(await podtls('status')).toMatchObject({ code: 1, stdout: expect.stringContaining('CAMissing') });
  expect(await own().exists('Secret', 'podtls-ca-default')).toBe(false);
  expect(await roots()).toEqual(before);

  await own().create({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'podtls-ca-other' }, data });
  expect(await podtls('ca', 'rotate', 'default', '--distrust', 'all')).toMatchObject({ code: 0 });
  await installing;
  await eventually(async () => expect(await reasons()).toEqual(['Ready', 'Ready']));
  await eventually(async () =>
    expect((await roots()).map((pem, index) => pem === before[index])).toEqual([false, true]),
  );
  await eventually(() => ns.createPod({ name: 'afresh' }));
  await ns.ready('afresh');
});
