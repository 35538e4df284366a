import { expect, test } from 'vitest';
import { CLASSES, EVENTS, NAMESPACES } from '../../kube/resources.ts';
import { certificate, storedPods } from './stored-pods.ts';

const DENIAL = 'admission webhook "inject.podtls.io" denied the request: annotation podtls.io/lifetme is unknown';
const INJECT = { 'podtls.io/inject': 'true' };

const ownedBy = (kind, name, labels = {}) => ({
  metadata: { labels, ownerReferences: [{ kind, name, uid: name, controller: true }] },
});

async function setUp() {
  const world = await storedPods();
  const putWorkload = (plural, { own = {}, template = INJECT, replicas = 1, status = {} } = {}) =>
    world.cluster.put(
      { plural },
      {
        metadata: {
          namespace: 'shop',
          name: 'web',
          annotations: own,
          creationTimestamp: new Date(Date.now() - 60_000),
        },
        spec: { replicas, template: { metadata: { annotations: template } } },
        status,
      },
    );
  const putRefusal = (kind, name, secondsAgo) =>
    world.cluster.put(EVENTS, {
      metadata: { namespace: 'shop', name },
      involvedObject: { kind, name },
      reason: 'FailedCreate',
      message: `Error creating: ${DENIAL}`,
      lastTimestamp: new Date(Date.now() - secondsAgo * 1000),
    });
  return { ...world, putWorkload, putRefusal };
}

test("explain finds a workload's own pods, reads what they share once, and shows one of those that are alike", async () => {
  const { api, putPod, putWorkload } = await setUp();
  putWorkload('deployments');
  for (const name of ['web-a', 'web-b'])
    putPod(name, ownedBy('ReplicaSet', 'web-5d8f', { 'pod-template-hash': '5d8f' }));
  putPod('of-web-api', ownedBy('ReplicaSet', 'web-api-77c9', { 'pod-template-hash': '77c9' }));
  putPod('of-a-replica-set', ownedBy('ReplicaSet', 'web-api'));
  putPod('web-0', ownedBy('StatefulSet', 'web'));
  const names = async (...target) => (await api.json('explain', ...target)).pods.map(({ pod }) => pod);
  expect(await names('deployment.apps/web')).toEqual(['web-a', 'web-b']);
  expect(api.sent.filter((body) => body.includes('not found'))).toHaveLength(4);
  expect(await names('sts/web')).toEqual(['web-0']);
  expect(await names('-l', 'pod-template-hash=77c9')).toEqual(['of-web-api']);
  const { stdout } = await api.run('explain', 'deploy/web');
  expect(stdout).toMatch(/^Deployment\/web has 2 pods.*web-a .*web-b .*Pod shop\/web-a /s);
  expect(stdout).not.toContain('Pod shop/web-b');
});

test('explain says why admission refuses the pods of a workload, until one has been created', async () => {
  const { api, putPod, putWorkload, putRefusal } = await setUp();
  const problems = async (target) => (await api.json('explain', target)).problems;
  const refused = [
    { reason: 'FailedCreate', message: 'a pod cannot be created: annotation podtls.io/lifetme is unknown' },
  ];
  putWorkload('deployments', { status: { conditions: [{ type: 'ReplicaFailure', status: 'True', message: DENIAL }] } });
  expect(await problems('deploy/web')).toEqual(refused);
  expect((await api.run('explain', 'deploy/web')).code).toBe(1);
  api.forbidden = ['deployments'];
  putRefusal('ReplicaSet', 'web-5d8f', 5);
  expect(await problems('deploy/web')).toEqual(refused);

  putWorkload('statefulsets', { replicas: 2 });
  putRefusal('StatefulSet', 'web', 120);
  expect(await problems('sts/web')).toMatchObject([{ reason: 'NoPods' }]);
  putRefusal('StatefulSet', 'web', 5);
  expect(await problems('sts/web')).toEqual(refused);
  putPod('web-0', ownedBy('StatefulSet', 'web'));
  expect(await problems('sts/web')).toEqual([]);
});

test('explain notices our annotations on the workload, unless its template has them too', async () => {
  const { api, putWorkload } = await setUp();
  putWorkload('deployments', {
    replicas: 0,
    own: { ...INJECT, 'podtls.io/lifetime': '1h', 'podtls.io/renew': 'now', other: '1' },
  });
  expect((await api.json('explain', 'deploy/web')).problems.map(({ message }) => message)).toEqual([
    expect.stringMatching(
      /^podtls.io\/lifetime is on the Deployment itself.* move it to spec.template.metadata.annotations$/,
    ),
    expect.stringMatching(/^podtls.io\/renew .* run podtls renew deployment\/web$/),
  ]);
});

test("explain shows the serial, the reload and the proxy's routes", async () => {
  const { api, putPod } = await setUp();
  const annotations = {
    'podtls.io/reload': 'signal:hup:nginx',
    'podtls.io/proxy': '8443:8080',
    'podtls.io/proxy-clients': 'ops/*',
  };
  putPod('web', { annotations, records: { default: { report: { certificate: certificate('0A1B', 20) } } } });
  expect((await api.run('explain', 'web')).stdout).toMatch(
    /Serial +0A1B\n.*Reload +signal:HUP:nginx\n +Proxy +TLS on port 8443, to the app's port 8080\n +admits only ops\/\*\n +App holds +the current certificate \(seen: only the sidecar's proxy/s,
  );
});

test('explain asks for no opt-in where a class shares its trust bundle with the namespace', async () => {
  const { api, cluster, putPod } = await setUp();
  cluster.put(NAMESPACES, { metadata: { name: 'shop', labels: { trusts: 'data' } } });
  for (const name of ['data', 'other']) {
    const trust = { namespaceSelector: { matchLabels: { trusts: name } } };
    cluster.put(CLASSES, { metadata: { name }, spec: { namespaceSelector: {}, trust, source: { managedCA: {} } } });
  }
  const trustOnly = { 'podtls.io/class': 'data', 'podtls.io/trust-only': 'true' };
  putPod('shared', { annotations: trustOnly });
  putPod('not-shared', { annotations: { ...trustOnly, 'podtls.io/class': 'other' } });
  putPod('with-key', { annotations: { ...trustOnly, 'key.podtls.io/class': 'data' } });
  const asksForOptIn = async (name) =>
    (await api.json('explain', name)).problems.some(({ reason }) => reason === 'NamespaceNotOptedIn');

  expect(await Promise.all(['shared', 'not-shared', 'with-key'].map(asksForOptIn))).toEqual([false, true, true]);
  api.forbidden = ['credentialclasses'];
  expect(await Promise.all(['shared', 'with-key'].map(asksForOptIn))).toEqual([false, true]);
});

test.for([
  [['explain'], 2, 'name one pod or workload'],
  [['renew', 'web', '-l', 'app=web'], 2, 'name one pod or workload'],
  [['renew', 'web', '--timeout', '1m'], 2, 'add --wait'],
  [['explain', 'web'], 3, 'For a workload, write deploy/NAME'],
  [['explain', 'sts/web'], 3, 'there is no StatefulSet shop/web'],
  [['explain', '-l', 'app=web'], 3, 'finds no pod'],
  [['renew', 'deploy/web'], 3, 'has no running pod'],
])('%j says what to do', async ([args, code, message]) => {
  const { api } = await storedPods();
  expect(await api.run(...args)).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) });
});
