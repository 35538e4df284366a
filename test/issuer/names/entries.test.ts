import { describe, expect, test } from 'vitest';
import { formatNameEntry, parseNameEntries } from '../../../shared/annotations/name-entry.ts';
import { NODE_NAMES, podWith, resolve, serviceWith } from './world.ts';

const PATTERNS = { dnsPatterns: ['*.{namespace}.example.com'], ipRanges: ['192.0.2.0/24'] };
const POD = ['10.0.0.7', '10-0-0-7.shop.pod.cluster.local'];
const svc = (name) => [`${name}.shop.svc`, `${name}.shop.svc.cluster.local`];
const names = (entries, world?) => resolve(entries, world).names;
const refusal = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });
const listening = (scope, ...addresses) => ({
  v: { scope, ingressAddresses: addresses.map((address) => ({ address })) },
});

describe('what each entry yields', () => {
  const balancer = serviceWith(
    'lb',
    { type: 'LoadBalancer' },
    { ip: '192.0.2.1' },
    { hostname: 'LB.shop.example.com.' },
  );
  const services = [
    serviceWith('web', { clusterIPs: ['10.96.0.1', 'FD00:0::1'] }),
    serviceWith('web-0-ext', { type: 'NodePort', selector: { other: 'label' }, clusterIPs: ['None'] }),
    balancer,
  ];

  test.each([
    ['pod', POD],
    ['services', [...svc('lb'), ...svc('web'), '10.96.0.1', 'fd00::1']],
    ['service={pod}-ext', svc('web-0-ext')],
    ['spiffe', ['spiffe://trust.example/ns/shop/sa/default']],
    ['node', NODE_NAMES],
    ['external', ['192.0.2.1', 'lb.shop.example.com']],
    ['external=lb', ['192.0.2.1', 'lb.shop.example.com']],
    ['external={pod}-ext', NODE_NAMES],
    ['listener-volume=v', ['192.0.2.9']],
    ['dns={pod}.shop.example.com', ['web-0.shop.example.com']],
    ['ip=192.0.2.1, external=lb', ['192.0.2.1', 'lb.shop.example.com']],
  ])('%s', (entries, expected) => {
    expect(names(entries, { services, allow: PATTERNS, listeners: listening('Cluster', '192.0.2.9') })).toEqual(
      expected,
    );
  });

  test('pod has a host name only with both hostname and subdomain', () => {
    expect(names('pod', { pod: podWith({ spec: { hostname: 'a' } }) })).toEqual(POD);
    expect(names('pod', { pod: podWith({ spec: { hostname: 'a', subdomain: 'b' } }) })).toEqual([
      ...POD,
      ...svc('a.b'),
    ]);
  });

  test('short names need shortNames', () => {
    expect(names('service=lb', { services, allow: { shortNames: true } })).toEqual([...svc('lb'), 'lb', 'lb.shop']);
  });

  test('what DNS cannot hold is not signed', () => {
    expect(names('pod', { pod: podWith({ ips: ['fd00:1::'] }) })).toEqual(['fd00:1::']);
    const label = 'x'.repeat(63);
    const pod = podWith({ ips: [], spec: { hostname: label, subdomain: label } });
    expect(names('pod', { pod, domain: `${label}.${label}` })).toEqual([`${label}.${label}.shop.svc`]);
  });

  test('a listener inside the cluster needs no pattern', () => {
    const inside = ['web.shop.svc.cluster.local', '10.96.0.1'];
    expect(names('listener-volume=v', { services, listeners: listening('Cluster', ...inside) })).toEqual(inside);
    expect(names('listener-volume=v', { listeners: listening('Node', '172.16.0.1') })).toEqual(['172.16.0.1']);
    expect(names('listener-volume=v', { listeners: { v: { scope: 'Node', ingressAddresses: null } } })).toEqual(
      NODE_NAMES,
    );
  });
});

describe('refusals name the field that would allow it', () => {
  test.each([
    ['pod', 'pod'],
    ['services', 'services'],
    ['service=a', 'services'],
    ['spiffe', 'spiffe'],
    ['node', 'node'],
    ['external', 'external'],
    ['listener-volume=v', 'listener-volume'],
    ['dns=a.shop.example.com', 'dns'],
    ['ip=192.0.2.1', 'ip'],
  ])('%s needs the permission %s', (entry, permission) => {
    expect(() => names(entry, { allow: { ...PATTERNS, names: [] } })).toThrow(
      refusal('NameNotAllowed', `add "${permission}" to its spec.allow.names`),
    );
  });

  test.each([
    ['pod', { pod: podWith({ spec: { hostNetwork: true } }) }],
    ['external=np', { services: [serviceWith('np', { type: 'NodePort' })] }],
    ['listener-volume=v', { listeners: listening('Node', '172.16.0.1') }],
  ])("%s needs node where it would give the node's addresses", (entry, world) => {
    const allow = { names: ['pod', 'external', 'listener-volume'], ipRanges: ['0.0.0.0/0'] };
    expect(() => names(entry, { ...world, allow })).toThrow(refusal('NameNotAllowed', 'add "node"'));
  });

  test.each([
    ['dns=a.bank.example.com', PATTERNS, 'spec.allow.dnsPatterns'],
    ['ip=192.0.3.1', PATTERNS, 'spec.allow.ipRanges'],
    ['ip=::ffff:10.0.0.1', { ipRanges: ['::/0'] }, 'spec.allow.ipRanges'],
    ['dns=db.bank.svc', { dnsPatterns: ['**'] }, 'inside the cluster'],
    ['dns=db.bank.svc.Cluster.Local.', { dnsPatterns: ['**'] }, 'inside the cluster'],
    ['listener-volume=v', { dnsPatterns: ['**'] }, 'inside the cluster'],
    ['service=missing, ip=192.0.3.1', PATTERNS, 'spec.allow.ipRanges'],
  ])('%s under %j', (entries, allow, text) => {
    const listeners = listening('Cluster', 'db.myshop.svc');
    expect(() => names(entries, { allow, listeners })).toThrow(refusal('NameNotAllowed', text));
  });

  test("a pod's name cannot turn dns= into an IP", () => {
    const world = { pod: podWith({ name: '192.0.2.1' }), allow: { ...PATTERNS, names: ['dns'] } };
    expect(() => names('dns={pod}', world)).toThrow(refusal('NameNotAllowed', 'is an IP address'));
  });
});

describe('waiting', () => {
  const services = [serviceWith('lb', { type: 'LoadBalancer' }), serviceWith('plain')];

  test.each([
    ['service=gone', 'WaitingForService', 'shop/gone does not exist', {}],
    ['external=gone', 'WaitingForService', 'shop/gone does not exist', {}],
    ['external=lb', 'WaitingForAddress', 'status.loadBalancer.ingress', {}],
    ['external=plain', 'WaitingForAddress', 'the type ClusterIP', {}],
    ['node', 'WaitingForNode', 'node-1', { node: null }],
    ['listener-volume=v', 'WaitingForListener', 'pod-u1', {}],
    ['listener-volume=constructor', 'WaitingForListener', 'pod-u1', { listeners: {} }],
    ['listener-volume=v', 'WaitingForListener', 'no address yet', { listeners: listening('Cluster') }],
  ])('%s holds up the start with %s, and never a renewal', (entry, code, text, world) => {
    expect(() => names(`pod, ${entry}`, { services, ...world })).toThrow(refusal(code, text));
    expect(resolve(`pod, ${entry}`, { services, ...world, renewal: true })).toEqual({
      names: POD,
      leftOut: [expect.stringContaining(text)],
    });
  });

  test('external yields what exists and is allowed', () => {
    const ingress = [{ ip: '192.0.2.1' }, { ip: '203.0.113.1' }, { hostname: '*.shop.example.com' }];
    const mixed = serviceWith('mixed', { type: 'LoadBalancer' }, ...ingress);
    expect(resolve('external', { services: [...services, mixed], allow: PATTERNS })).toEqual({
      names: ['192.0.2.1'],
      leftOut: [expect.stringContaining('spec.allow.ipRanges'), expect.stringContaining('wildcards')],
    });
  });

  test('too many names refuse a start, while a renewal keeps those that the pod named', () => {
    const many = Array.from({ length: 130 }, (_, index) => serviceWith(`s${index}`));
    const entries = 'services, pod, service=s99';
    expect(() => names(entries, { services: many })).toThrow(refusal('TooManyNames', '256'));
    const renewed = resolve(entries, { services: many, renewal: true });
    expect(renewed.names).toHaveLength(256);
    expect(renewed.names).toEqual(expect.arrayContaining([...POD, ...svc('s99')]));
    expect(renewed.leftOut).toEqual([expect.stringContaining('more than 256 names')]);
  });
});

describe('entries as people type them', () => {
  test('spacing, letter case, repeats and a trailing comma do not matter', () => {
    const typed = ' Pod,\r\n External = {POD}-Ext ,pod,\nDNS=WWW.Example.COM., ip=[2001:DB8:0::1],\n';
    expect(parseNameEntries(typed).map(formatNameEntry)).toEqual([
      'pod',
      'external={pod}-ext',
      'dns=www.example.com',
      'ip=2001:db8::1',
    ]);
  });

  test.each([
    ['pods', 'is not one of pod, services'],
    ['service', 'service=SERVICE'],
    ['pod services', 'is not one of'],
    ['service=db.bank', "the pod's own namespace"],
    ['dns=*.example.com', 'wildcard'],
    ['dns=192.0.2.1', 'write ip=192.0.2.1'],
    ['dns=bücher.example', 'xn--'],
    ['dns=a.example.com\0.b.example.com', 'not a host name'],
    ['ip=192.0.2.0/24', 'not one IPv4 or IPv6 address'],
    ['ip=fe80::1%eth0', 'not one IPv4 or IPv6 address'],
    [Array(65).fill('pod').join(), 'at most 64'],
  ])('%j is refused with the cause', (text, cause) => {
    expect(() => parseNameEntries(text)).toThrow(cause);
  });
});
