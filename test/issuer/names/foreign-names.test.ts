/** Nothing that a namespace's editors can write yields a name that is another's. The oracle uses none of our code. */
import { BlockList, isIP } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { packLabels } from '../../../issuer/cache/labels.ts';
import { trimService } from '../../../issuer/cache/objects.ts';
import { SelectorIndex } from '../../../issuer/cache/selector-index.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { NODE_NAMES, resolve } from './world.ts';

const SEED = 20_260_103;
const PERMISSIONS = ['pod', 'services', 'spiffe', 'node', 'external', 'listener-volume', 'dns', 'ip'];

// Few values, so that selectors match, and names collide across namespaces.
const of = fc.constantFrom;
const namespace = of('shop', 'bank', 'svc');
const label = of('web', 'db', 'bank', 'shop');
const labels = fc.dictionary(of('app', 'tier', 'constructor'), of('a', 'b', ''), { maxKeys: 2, noNullPrototype: true });
const suffix = of('example.com', 'example.com.example.org', 'xexample.com', 'svc', 'svc.cluster.local');
const hostName = fc.tuple(fc.array(label, { maxLength: 2 }), namespace, suffix).map((parts) => parts.flat().join('.'));
const ip = of('192.0.2.1', '192.0.2.15', '192.0.2.16', '10.96.0.1', '172.16.0.1', '2001:db8::1', '2001:db9::1');
const address = fc.oneof(hostName, ip);
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });

const service = fc.record({
  metadata: fc.record({ namespace, name: label, annotations: fc.record({ hostname: hostName }) }),
  spec: fc.record({
    type: of('ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName'),
    selector: maybe(labels),
    externalIPs: fc.array(ip, { maxLength: 2 }),
    loadBalancerIP: ip,
    externalName: hostName,
  }),
  ingress: fc.array(address, { maxLength: 2 }),
});
const services = fc
  .uniqueArray(service, { selector: ({ metadata }) => `${metadata.namespace}/${metadata.name}`, maxLength: 10 })
  .map((list) =>
    list.map(({ metadata, spec, ingress }, index) => ({
      metadata,
      spec: { ...spec, clusterIPs: spec.type === 'ExternalName' ? [] : [`10.96.0.${index + 1}`] },
      status: { loadBalancer: { ingress: ingress.map((each) => (isIP(each) ? { ip: each } : { hostname: each })) } },
    })),
  );
const pod = fc.record({
  metadata: fc.record({ namespace, name: fc.oneof(label, hostName, of('192.0.2.1')), labels }),
  spec: fc.record({
    nodeName: of('node-1'),
    serviceAccountName: label,
    hostNetwork: of(false, false, true),
    hostname: maybe(label),
    subdomain: maybe(label),
    hostAliases: fc.array(fc.record({ ip, hostnames: fc.array(hostName, { maxLength: 1 }) }), { maxLength: 1 }),
  }),
  status: fc.constant({ podIPs: [{ ip: '10.0.0.7' }] }),
});
const entry = fc.oneof(
  of('pod', 'services', 'spiffe', 'node', 'external', 'listener-volume=v', 'dns={pod}'),
  fc.tuple(of('service', 'external'), label).map((parts) => parts.join('=')),
  address.map((each) => `${isIP(each) ? 'ip' : 'dns'}=${each}`),
);
const world = fc.record({
  pod,
  services,
  renewal: fc.boolean(),
  listeners: fc.record({
    v: fc.record({
      scope: of('Node', 'Cluster'),
      ingressAddresses: fc.array(fc.record({ address }), { maxLength: 2 }),
    }),
  }),
  allow: fc.record({
    names: fc.subarray(PERMISSIONS, { minLength: 5 }),
    dnsPatterns: of(['*.{namespace}.example.com', '**.svc', '**.cluster.local']),
    ipRanges: of(['192.0.2.0/28', '2001:db8::/32']),
  }),
});

function selects({ metadata, spec }, { namespace, labels }) {
  const wanted = Object.entries(spec.selector ?? {});
  const present = Object.entries(labels).map(String);
  if (metadata.namespace !== namespace || spec.type === 'ExternalName' || wanted.length === 0) return false;
  return wanted.every((pair) => present.includes(String(pair)));
}

const ranges = new BlockList();
ranges.addSubnet('192.0.2.0', 28);
ranges.addSubnet('2001:db8::', 32, 'ipv6');

/** Whether `name` belongs to the pod's namespace, or the admin has given it to that namespace. */
function isTheirs(name, { pod: { metadata, spec }, services, allow }) {
  const ns = metadata.namespace;
  const allows = (...permissions) => permissions.some((each) => allow.names.includes(each));
  if (NODE_NAMES.includes(name)) return allows('node');
  if (name === '10.0.0.7' || name === `10-0-0-7.${ns}.pod.cluster.local`) return !spec.hostNetwork || allows('node');
  if (name.startsWith('spiffe:')) return name === `spiffe://trust.example/ns/${ns}/sa/${spec.serviceAccountName}`;
  if (services.some((each) => each.metadata.namespace === ns && each.spec.clusterIPs.includes(name))) return true;
  if (isIP(name)) return ranges.check(name, `ipv${isIP(name)}`) && allows('ip', 'external', 'listener-volume');
  return new RegExp(`^([a-z]+\\.)+${ns}\\.svc(\\.cluster\\.local)?$|^[a-z]+\\.${ns}\\.example\\.com$`).test(name);
}

function granted(entries, facts) {
  try {
    return resolve(entries.join(), facts).names;
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

test('no pod, Service or request yields a foreign name', () => {
  const seen = new Set();
  const property = fc.property(fc.array(entry, { minLength: 1, maxLength: 3 }), world, (entries, facts) => {
    const names = granted(entries, facts);
    for (const name of names) seen.add(name);
    expect(names.filter((name) => !isTheirs(name, facts))).toEqual([]);
  });
  fc.assert(property, { seed: SEED, numRuns: 2000 });
  // A resolver that refused everything would pass the rule above.
  const reached = ['node-1', '192.0.2.15', '2001:db8::1', '10.96.0.1', 'web.shop.example.com', 'db.bank.svc'];
  expect([...seen]).toEqual(expect.arrayContaining(reached));
});

test('the fields that are never used change nothing', () => {
  const unused = ['externalIPs', 'loadBalancerIP', 'externalName', 'hostAliases', 'annotations'];
  const property = fc.property(entry, world, (one, facts) => {
    const without = JSON.parse(JSON.stringify(facts, (key, value) => (unused.includes(key) ? undefined : value)));
    expect(granted([one], facts)).toEqual(granted([one], without));
  });
  fc.assert(property, { seed: SEED, numRuns: 500 });
});

test('the selector index agrees with a plain match, through additions and removals', () => {
  const property = fc.property(services, fc.nat(10), fc.record({ namespace, labels }), (all, removed, target) => {
    const index = new SelectorIndex();
    for (const each of all) index.add(trimService(each));
    for (const each of all.slice(0, removed)) index.remove(trimService(each));
    const expected = all.slice(removed).filter((each) => selects(each, target));
    const found = index.selecting({ ...target, labels: packLabels(target.labels) });
    expect(found.map(({ name }) => name)).toEqual(expected.map((s) => s.metadata.name).sort());
  });
  fc.assert(property, { seed: SEED, numRuns: 1000 });
});
