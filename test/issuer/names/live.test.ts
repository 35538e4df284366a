import { expect, test } from 'vitest';
import { ApiError } from '../../../kube/cluster.ts';
import { CRDS, POD_LISTENERS, POD_LISTENERS_CRD, PODS, SERVICES } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { ROUTES } from '../../../shared/contract/protocol.ts';
import { verifyStrictly } from '../../support/openssl.ts';
import { eventually, NAMESPACE, startRig } from '../../support/rig.ts';

const verify = (pod, ...flags) => verifyStrictly(pod.read('tls.crt'), pod.read('ca.crt'), ...flags);
const issued = (rig) => rig.log().filter(({ audit }) => audit).length;
const ask = (names) => ({ request: { credential: 'default', class: 'default', names }, podIPs: [] });

/** Notes each request to the API server that is no watch. */
function recordRequests(cluster) {
  const requests = [];
  for (const verb of ['get', 'create', 'watch'])
    cluster.intercept(verb, (proceed, resource) => {
      requests.push(`${verb} ${resource.plural}`);
      return proceed();
    });
  return requests;
}

test('a gained name is issued from the watches alone, and a lost one stays until a reissue', async () => {
  const rig = await startRig();
  const pod = await rig.startPod();
  const requests = recordRequests(rig.cluster);
  rig.putService('first');
  await eventually(() => expect(pod.certificate().checkHost('first.shop.svc')).toBeDefined());

  await rig.cluster.delete(SERVICES, { namespace: NAMESPACE, name: 'first' });
  await rig.call(ROUTES.offer, pod, ask(['pod']));
  expect(pod.certificate().checkHost('first.shop.svc')).toBeDefined();

  rig.putService('second');
  await eventually(() => expect(pod.certificate().checkHost('second.shop.svc')).toBeDefined());
  expect(pod.certificate().checkHost('first.shop.svc')).toBeUndefined();
  expect(issued(rig)).toBe(3);
  expect(requests.filter((request) => /pods|services|nodes|namespaces/.test(request))).toEqual([]);
});

test('a label that comes and goes costs one certificate', async () => {
  const rig = await startRig();
  rig.putService('active', { selector: { leader: 'true' } });
  const pod = await rig.startPod();
  const stored = await rig.cluster.get(PODS, { namespace: NAMESPACE, name: 'web' });
  const setLeader = (leader) =>
    rig.cluster.put(PODS, {
      ...stored,
      metadata: { ...stored.metadata, labels: { ...stored.metadata.labels, leader } },
    });
  setLeader('true');
  await eventually(() => expect(pod.certificate().checkHost('active.shop.svc')).toBeDefined());
  for (let flap = 0; flap < 10; flap++) {
    setLeader(`${flap % 2 === 1}`);
    await rig.call(ROUTES.offer, pod, ask(['services']));
  }
  expect(issued(rig)).toBe(2);
  expect(rig.events()).toEqual([]);
});

test('each distinct wait or refusal is one Warning, however often and on whichever replica it is asked', async () => {
  const cluster = installedCluster();
  const replicas = [await startRig({ cluster }), await startRig({ cluster })];
  const pod = await replicas[0].createPod();
  const requests = recordRequests(cluster);
  for (let round = 0; round < 3; round++)
    for (const rig of replicas)
      for (const entry of ['service=a', 'service=b', 'node']) await rig.call(ROUTES.offer, pod, ask([entry]));

  expect(replicas[0].events()).toMatchObject([
    { type: 'Warning', reason: 'WaitingForService', message: expect.stringContaining('shop/a') },
    { type: 'Warning', reason: 'WaitingForService', message: expect.stringContaining('shop/b') },
    { type: 'Warning', reason: 'NameNotAllowed', message: expect.stringContaining('spec.allow.names') },
  ]);
  expect(requests.filter((request) => request === 'create events')).toHaveLength(6);
});

test('a pod that asks for ever new things gets a bounded number of Events', async () => {
  const rig = await startRig();
  const pod = await rig.createPod();
  await Promise.all(
    [0, 1, 2, 3].map(async (lane) => {
      for (let index = 0; index < 10; index++) await rig.call(ROUTES.offer, pod, ask([`service=s${lane}${index}`]));
    }),
  );
  expect(rig.events()).toHaveLength(25);
});

test('an Event that failed is sent again, unless it was forbidden', async () => {
  const rig = await startRig();
  const pod = await rig.createPod();
  const statuses = [500, 403, 500];
  rig.cluster.intercept('create', (proceed, resource) =>
    resource.kind === 'Event' ? Promise.reject(new ApiError(statuses.shift(), 'no')) : proceed(),
  );
  for (let round = 0; round < 4; round++) await rig.call(ROUTES.offer, pod, ask(['service=a']));
  expect(statuses).toEqual([500]);
});

test('PodListeners are watched only while their CRD exists', async () => {
  const cluster = installedCluster();
  const requests = recordRequests(cluster);
  const rig = await startRig({ cluster });
  rig.putClass('default', { allow: { names: ['listener-volume'], ipRanges: ['192.0.2.0/24'] } });
  const pod = await rig.startPod({ annotations: { names: 'listener-volume=public' }, wait: false });
  expect(requests).not.toContain('watch podlisteners');

  cluster.put(CRDS, { metadata: { name: POD_LISTENERS_CRD } });
  cluster.put(POD_LISTENERS, {
    metadata: { namespace: NAMESPACE, name: `pod-${pod.pod.metadata.uid}` },
    spec: { listeners: { public: { scope: 'Cluster', ingressAddresses: [{ address: '192.0.2.5' }] } } },
  });
  await eventually(() => expect(pod.certificate().subjectAltName).toBe('IP Address:192.0.2.5'));

  await cluster.delete(CRDS, { name: POD_LISTENERS_CRD });
  expect((await rig.call(ROUTES.offer, pod, ask(['listener-volume=public']))).body.code).toBe('WaitingForListener');
});

test('the longest pod, service account and namespace names are issued', async () => {
  const rig = await startRig();
  const [namespace, name, serviceAccountName] = ['n'.repeat(63), 'p'.repeat(253), 'a'.repeat(253)];
  rig.putNamespace(namespace);
  const pod = await rig.startPod({
    namespace,
    name,
    spec: { serviceAccountName },
    annotations: { names: 'pod,spiffe' },
  });
  expect(verify(pod, '-verify_hostname', `10-0-0-7.${namespace}.pod.cluster.local`)).toContain('OK');
  expect(pod.certificate().subject).toMatch(/^CN=n{31}~[0-9a-f]{32}$/);
  expect(pod.certificate().subjectAltName).toContain(`/ns/${namespace}/sa/${serviceAccountName}`);
});

test.each(['k8s.corp.example', 'K8S.Corp.Example', 'k8s.corp.example.'])(
  'the cluster domain %s gives lower-case names with no trailing dot',
  async (clusterDomain) => {
    const rig = await startRig({ settings: { clusterDomain } });
    rig.putClass('default', { allow: { names: ['pod', 'services', 'spiffe', 'dns'], dnsPatterns: ['**'] } });
    rig.putService('web');
    const pod = await rig.startPod({ podIPs: ['10.0.0.7'], annotations: { names: 'pod,services,spiffe' } });
    expect(pod.certificate().subjectAltName.split(', ').sort()).toEqual([
      'DNS:10-0-0-7.shop.pod.k8s.corp.example',
      'DNS:web.shop.svc',
      'DNS:web.shop.svc.k8s.corp.example',
      'IP Address:10.0.0.7',
      'URI:spiffe://k8s.corp.example/ns/shop/sa/default',
    ]);
    const { body } = await rig.call(ROUTES.offer, pod, ask(['dns=db.bank.svc.k8s.corp.example']));
    expect(body.message).toContain('inside the cluster');
  },
);

test('an IPv6-only pod gets every address, however each side spells it', async () => {
  const rig = await startRig();
  rig.putService('web', { clusterIPs: ['fd00:96::a'] });
  const pod = await rig.createPod();
  await pod.reportIPs(['FD00:0:0:0:0:0:0:07']);
  pod.startSidecar({ podIPs: ['fd00::7'] });
  expect(await pod.gate(['fd00::7'], 30_000)).toBeUndefined();
  for (const ip of ['fd00::7', 'fd00:96:0::000a']) expect(verify(pod, '-verify_ip', ip)).toContain('OK');
  expect(verify(pod, '-verify_hostname', 'fd00--7.shop.pod.cluster.local')).toContain('OK');
  expect(() => verify(pod, '-verify_ip', 'fd00::8')).toThrow('IP address mismatch');
});
