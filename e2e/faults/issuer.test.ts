// Takes about 60 s.
/** Clusters and nodes that are not as the issuer expects. The tests share one cluster, and run in order. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  type Cluster,
  dedicatedCluster,
  eventually,
  installPodtls,
  type Namespace,
  PODTLS_NAMESPACE,
  upgradePodtls,
} from '../support/index.ts';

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
  cluster = await dedicatedCluster({ install: false });
  writeFileSync(join(cluster.dir, 'kube-apiserver.flags'), `--service-account-key-file ${cluster.dir}/pki/sa.pub`);
  await cluster.restartApiServer();
  await cluster.kubectl('create', 'namespace', PODTLS_NAMESPACE);
  const data = { 'preload.cjs': readFileSync(join(import.meta.dirname, 'issuer-preload.cjs'), 'utf8') };
  await own().create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'preload' }, data });
  await installPodtls(cluster, { values: withPreload() });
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

test('an API server that does not publish its signing key: pods are served through TokenReview', async () => {
  await upgradePodtls(cluster, { values: withPreload({ name: 'HIDE_SIGNING_KEY', value: '1' }) });
  const before = await tokenReviews();
  await ns.startPod({ name: 'reviewed' });
  expect(await tokenReviews()).toBeGreaterThan(before);
  await eventually(async () =>
    expect(await status()).toMatchObject({ healthy: true, tokenVerification: { method: 'review' } }),
  );
});
