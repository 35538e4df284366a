import { expect, test } from 'vitest';
import { DEPLOYMENTS, NAMESPACES, PODS } from '../../kube/resources.ts';
import { reissue } from '../sidecar/app/app.ts';
import { startRig } from '../support/rig.ts';
import { serveApi } from './stand-in-api.ts';

async function setUp(options = {}) {
  const rig = await startRig(options);
  for (const name of ['podtls-issuer', 'podtls-webhook']) {
    const spec = { replicas: 2, template: {} };
    rig.cluster.put(DEPLOYMENTS, { metadata: { namespace: 'podtls', name }, spec, status: { readyReplicas: 2 } });
  }
  return { rig, api: await serveApi(rig.cluster) };
}

test('explain gives names with origins and the expiry, and goes on without rights', async () => {
  const { rig, api } = await setUp();
  rig.putService('front');
  const pod = await rig.startPod({ podIPs: ['10.0.0.7'], sidecar: { clock: rig.clock } });
  const [stored] = rig.cluster.list(PODS);
  rig.cluster.put(PODS, {
    ...stored,
    status: { ...stored.status, initContainerStatuses: [{ name: 'podtls', started: true }] },
  });
  const { serialNumber } = pod.certificate();
  pod.read('tls.key');
  await reissue(rig, pod, 'back');
  rig.clock.advance(61_000);
  await rig.clock.advanceUntil(() => expect(rig.events()).toHaveLength(1));

  const report = await api.json('explain', 'web');
  expect(report).toMatchObject({
    state: 'AtRisk',
    healthy: 'False',
    problems: [{ reason: 'FilesNotReread' }],
    notes: [],
  });
  expect(report.credentials[0].holds).toMatchObject({ serial: serialNumber, isCurrent: false, basis: 'seen' });
  expect(await api.json('status')).toMatchObject({
    healthy: false,
    unhealthyPods: [{ name: 'web', reason: 'FilesNotReread' }],
  });
  const [{ names, expiresAt }] = report.credentials;
  expect(Date.parse(expiresAt)).toBe(Date.parse(pod.certificate().validTo));
  expect(names).toHaveLength(pod.certificate().subjectAltName.split(', ').length);
  expect(names).toContainEqual({ type: 'dns', value: 'front.shop.svc', origin: 'Service front' });

  api.forbidden = [
    'credentialclasses',
    'namespaces',
    'services',
    'events',
    'deployments',
    'mutatingwebhookconfigurations',
  ];
  const { code, stdout } = await api.run('explain', 'web');
  expect(stdout).toMatch(
    /10\.0\.0\.7 +the pod's IP.*App holds +an old certificate.*\(seen: it read that key\).*list services/s,
  );
  expect(code).toBe(1);
});

test('explain shows what a preset set', async () => {
  const { rig, api } = await setUp();
  await rig.createPod({ annotations: { app: 'etcd', 'on-trust-change': 'none' } });
  expect((await api.json('explain', 'web')).credentials[0].preset).toEqual({
    app: 'etcd',
    options: { 'verify-port': '2379,2380' },
  });
  expect((await api.run('explain', 'web')).stdout).toMatch(
    /Preset +etcd, which sets\n +podtls.io\/verify-port: 2379,2380\n/,
  );
});

test("explain finds no fault in a pod that names an admin's preset, with a sidecar or without", async () => {
  const { rig, api } = await setUp({ presets: { base: { lifetime: '2h' } } });
  const { pod } = await rig.createPod({ annotations: { app: 'base' } });
  const { namespace, annotations } = pod.metadata;
  rig.cluster.put(PODS, { metadata: { namespace, name: 'old', annotations }, spec: { containers: [] } });
  const [injected, bare] = await Promise.all([api.run('explain', 'web'), api.json('explain', 'old')]);
  expect(injected.stdout).toMatch(/Preset +base, which sets\n +podtls.io\/lifetime: 2h\n/);
  expect(injected.stdout).not.toContain('annotations have changed');
  expect(bare.state).toBe('NotInjected');
  expect(bare.problems.map(({ reason }) => reason)).not.toContain('InvalidAnnotation');
});

test('a pod older than podtls, and an unlabelled namespace, are told as such', async () => {
  const { rig, api } = await setUp();
  const annotations = { 'podtls.io/inject': 'true' };
  rig.cluster.put(NAMESPACES, { metadata: { name: 'plain' } });
  rig.cluster.put(PODS, {
    metadata: { namespace: 'shop', name: 'old', annotations, creationTimestamp: '2020-01-01T00:00:00Z' },
  });
  rig.cluster.put(PODS, { metadata: { namespace: 'plain', name: 'new', annotations } });
  const [old, status] = await Promise.all([api.run('explain', 'old'), api.json('status')]);
  expect(old).toMatchObject({ code: 1, stdout: expect.stringContaining('before podtls was installed') });
  expect(status).toMatchObject({
    healthy: false,
    podsWithoutSidecar: [{ reason: 'CreatedBeforeInstall' }, { reason: 'NamespaceNotOptedIn' }],
  });
});

test('ca rotate --serving adds a root and drops one, and is never sent a key', async () => {
  const { api } = await setUp();
  const [old, next] = (await api.json('ca', 'rotate', '--serving')).roots;
  expect(await api.json('ca', 'rotate', '--serving', '--distrust', old.id)).toMatchObject({
    result: 'Distrusted',
    roots: [next],
  });
  const { roots } = await api.json('ca', 'rotate', '--serving', '--distrust', 'all');
  expect(roots.map(({ id }) => id === next.id)).toEqual([false]);
  expect(api.sent.join()).not.toContain('ca.json');
});

test('a mistyped root changes nothing, and a lost cluster is exit code 3', async () => {
  const { api } = await setUp();
  const mistyped = await api.run('ca', 'rotate', 'default', '--distrust', 'abc');
  expect(mistyped).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/has no root "abc": its roots are \w{16}\n$/),
  });
  api.close();
  expect(await api.run('status')).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/^error: cannot reach the cluster.*\n$/),
  });
});
