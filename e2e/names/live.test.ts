// Takes about 40 s.
import { beforeAll, expect, test } from 'vitest';
import { verifyStrictly } from '../../test/support/openssl.ts';
import { eventually, type Manifest, type Namespace, service, sharedCluster } from '../support/index.ts';
import {
  certificateOf,
  classFor,
  eventsWith,
  hasStarted,
  namesOf,
  nodeNames,
  parseNames,
  podNames,
  serviceNames,
  warningOn,
} from '../support/names.ts';

let ns: Namespace;

beforeAll(async () => {
  ns = await (await sharedCluster()).namespace({ prefix: 'live', podSecurity: 'privileged' });
});

async function publications(pod: string) {
  return (await ns.logs(pod, 'podtls')).split('files published').length - 1;
}

test.concurrent('a pod waits for a Service that it names, and goes on renewing once that is deleted', async () => {
  const annotations = { 'podtls.io/names': 'pod, service={pod}-front', 'podtls.io/lifetime': '10s' };
  await ns.createPod({ name: 'web', annotations });
  expect(await warningOn(ns, 'web', 'WaitingForService')).toContain(`${ns.name}/web-front does not exist`);
  expect(await hasStarted(ns, 'web')).toBe(false);

  const front = await ns.create(service('web-front', 443, { ipFamilyPolicy: 'SingleStack', ipFamilies: ['IPv6'] }));
  const pod = await ns.ready('web');
  expect(await namesOf(ns, 'web')).toEqual([...podNames(pod), ...serviceNames(front)].sort());

  await ns.delete('Service', 'web-front');
  const serials = new Set();
  await eventually(
    async () => {
      const { subjectAltName, serialNumber } = await certificateOf(ns, 'web');
      expect(parseNames(subjectAltName)).toEqual(podNames(pod).sort());
      expect(serials.add(serialNumber).size).toBeGreaterThan(1);
    },
    { interval: 3000 },
  );
  expect(await warningOn(ns, 'web', 'NameLeftOut')).toContain('web-front does not exist');
  expect(await eventsWith(ns, 'web', 'WaitingForService')).toHaveLength(1);
});

test.concurrent('a label that flaps between two Services causes no storm, and its last value wins', async () => {
  const sides: Record<string, Manifest> = {};
  for (const side of ['left', 'right', 'last'])
    sides[side] = await ns.create(service(side, 443, { selector: { side } }));
  const pod = await ns.startPod({ name: 'flapper' });
  const started = Date.now();
  for (let flap = 0; flap < 50; flap++)
    await ns.patch('Pod', 'flapper', { metadata: { labels: { side: flap % 2 ? 'left' : 'right' } } });
  await ns.patch('Pod', 'flapper', { metadata: { labels: { side: 'last' } } });

  const expected = [...podNames(pod), ...serviceNames(sides.last)].sort();
  await eventually(async () => expect(await namesOf(ns, 'flapper')).toEqual(expected), { interval: 3000 });
  // The first certificate, five early ones, and one more for every ten seconds.
  expect(await publications('flapper')).toBeLessThanOrEqual(6 + Math.ceil((Date.now() - started) / 10_000));
  expect(await eventsWith(ns, 'flapper', 'NameLeftOut')).toEqual([]);
});

test.concurrent("hostNetwork pods get the node's addresses only when the class allows node", async () => {
  const name = await classFor(ns);
  const requests = { 'host-a': 'pod, services', 'host-b': 'pod, node' };
  for (const [pod, names] of Object.entries(requests)) {
    const annotations = { 'podtls.io/class': name, 'podtls.io/names': names };
    await ns.createPod({ name: pod, annotations, spec: { hostNetwork: true } });
  }
  for (const pod of Object.keys(requests)) {
    expect(await warningOn(ns, pod, 'NameNotAllowed')).toContain('add "node" to its spec.allow.names');
    expect(await hasStarted(ns, pod)).toBe(false);
  }
  expect(await ns.kubectl('describe', 'pod', 'host-a')).toMatch(/Warning +NameNotAllowed .*a hostNetwork pod's IPs/);

  await ns.cluster.patch('CredentialClass', name, { spec: { allow: { names: ['pod', 'services', 'node'] } } });
  const [a, b] = [await ns.ready('host-a'), await ns.ready('host-b')];
  expect(a.status.podIPs).toEqual(a.status.hostIPs);
  expect(await namesOf(ns, 'host-a')).toEqual(podNames(a).sort());
  expect(await namesOf(ns, 'host-b')).toEqual(
    [...new Set([...podNames(b), ...(await nodeNames(ns.cluster, b))])].sort(),
  );
  for (const { metadata, spec, status } of [a, b]) {
    expect(spec.dnsPolicy).toBe('ClusterFirst');
    expect(status.initContainerStatuses).toMatchObject([{ name: 'podtls', restartCount: 0 }]);
    expect(await eventsWith(ns, metadata.name, 'NameNotAllowed')).toHaveLength(1);
  }
});

test.concurrent('the longest pod, service account and namespace names are issued', async () => {
  const long = await ns.cluster.namespace({ prefix: 'n'.repeat(54) });
  const [name, account, label] = ['p'.repeat(253), 'a'.repeat(253), 's'.repeat(63)];
  await long.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: account } });
  const front = await long.create(service(label, 443, { selector: { app: 'long' } }));
  // The kubelet cannot make the log folder NAMESPACE_NAME_UID past 255 bytes, so that bounds a pod that really runs.
  const pod = await long.startPod({
    name: name.slice(0, 255 - 63 - 36 - 2),
    labels: { app: 'long' },
    annotations: { 'podtls.io/names': 'pod, services, spiffe' },
    spec: { serviceAccountName: account, hostname: 'h'.repeat(63), subdomain: label },
  });
  const certificate = await certificateOf(long, pod.metadata.name);
  const uri = `spiffe://cluster.local/ns/${long.name}/sa/${account}`;
  expect(parseNames(certificate.subjectAltName)).toEqual([...podNames(pod), ...serviceNames(front), uri].sort());
  expect(certificate.subject).toMatch(/^CN=n{31}~[0-9a-f]{32}$/);
  expect(verifyStrictly(certificate.toString(), await long.trust())).toContain('OK');
});
