import { expect, test } from 'vitest';
import { principalNames, principalsFor } from '../../../../issuer/names/principals.ts';
import { kerberosSpec } from '../../../../issuer/sources/kerberos/realm.ts';
import { requestFor } from '../../../support/request.ts';

function principals(names, services?, { allowed = services, ...options } = {}) {
  const request = requestFor(names, {
    ...options,
    request: { kerberosServices: services },
    allow: { kerberosServices: allowed },
  });
  return principalsFor(request, principalNames(request), 'R');
}

test.each([
  ['pod, services, spiffe', ['web.shop.svc.cluster.local', 'web.shop.svc']],
  ['external', ['192.0.2.7', 'lb.example.com']],
  ['listener-volume=public', ['listener.example.com']],
  ['listener-volume=local', ['192.0.2.1', 'node-1.example.com']],
  ['dns=a.example.com, dns=admin, ip=10.0.0.7, ip=10.96.0.5', ['a.example.com']],
])('%s gives principals for lasting names only', (names, hosts) => {
  expect(principals(names)).toEqual(hosts.map((host) => `HTTP/${host}@R`));
});

test('each service goes with each name', () => {
  expect(principals('pod', ['kafka', 'HTTP'], { pod: { hostname: 'web-0', subdomain: 'all' } })).toEqual([
    'HTTP/web-0.all.shop.svc.cluster.local@R',
    'HTTP/web-0.all.shop.svc@R',
    'kafka/web-0.all.shop.svc.cluster.local@R',
    'kafka/web-0.all.shop.svc@R',
  ]);
});

test('a pod with only IPs waits for a Service', () => {
  expect(() => principals('pod')).toThrow('give the pod a Service');
});

test('a service must be allowed, letter for letter', () => {
  expect(() => principals('services', ['http'], { allowed: ['HTTP'] })).toThrow('the Kerberos service http');
});

test('no node name makes an admin', () => {
  const facts = { node: () => ({ addresses: ['admin'] }) };
  expect(() => principals('node', ['root'], { facts })).toThrow('none of the names');
});

test.each(['node', 'listener-volume=local', 'dns=node-1.example.com'])('%s never gives host/NODE', (names) => {
  expect(() => principals(names, ['host'])).toThrow("host/node-1.example.com is the node's own");
  expect(principals('services', ['host'])).toContain('host/web.shop.svc@R');
});

test.each(['krbtgt', 'kadmin', 'K', 'a/b', '-x', 'a b'])('no class can allow the service %s', (service) => {
  expect(() => principals('services', [service])).toThrow('kerberosServices');
});

test('a keytab holds 256 principals and no more', () => {
  const services = Array.from({ length: 16 }, (_, n) => `s${n}`);
  const names = (length) => Array.from({ length }, (_, n) => `dns=h${n}.example.com`).join();
  expect(principals(names(16), services)).toHaveLength(256);
  expect(() => principals(names(17), services)).toThrow('more than 256 principals');
});

test.each([
  ['realm', 'R\n[plugins]'],
  ['kdc', 'kdc }'],
  ['adminServer', 'https://kdc'],
  ['adminPrincipal', '-q'],
])("a class's %s cannot be %j", (field, value) => {
  const spec = { realm: 'R', kdc: '[fd00::1]:88', adminServer: 'kdc', adminPrincipal: 'a/b@R', adminKeytabSecret: 's' };
  expect(kerberosSpec.safeParse(spec).success).toBe(true);
  expect(kerberosSpec.safeParse({ ...spec, [field]: value }).error.issues[0].path).toEqual([field]);
});
