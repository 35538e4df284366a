import { expect, test } from 'vitest';
import { configOf as frozenIn, injected, podWith } from '../../support/injection.ts';

const podOf = (annotations, container = {}) =>
  injected(podWith({ containers: [{ name: 'app', image: 'app', ...container }] }, annotations));
const configOf = (...args) => frozenIn(podOf(...args)).credentials[0];

test('lists are read as people type them', () => {
  const { proxy } = configOf({
    proxy: ' 8443 : 8080,\n9100:9100, 8443:8080,',
    'proxy-clients': 'Monitoring / Prometheus\r\nops/*,',
    'proxy-max-connections': '2000',
  });
  expect(proxy).toEqual({
    routes: [
      { tlsPort: 8443, appPort: 8080 },
      { tlsPort: 9100, appPort: 9100 },
    ],
    clients: [{ namespace: 'monitoring', serviceAccount: 'prometheus' }, { namespace: 'ops' }],
    maxConnections: 2000,
    loopbackPorts: [8443],
    heldPorts: [8080],
    portsOnPodIp: [],
  });
});

test.each([
  [{ proxy: '8443' }, /not TLS-PORT:APP-PORT/],
  [{ proxy: '8443:example.com:80' }, /not TLS-PORT:APP-PORT/],
  [{ proxy: '8443:70000' }, /port number from 1 to 65535/],
  [{ proxy: '8443:80, 8443:81' }, /8443 is listed twice/],
  [{ proxy: '9405:80' }, /9405, which is taken by the sidecar's metrics/],
  [{ proxy: '8443:80', 'b.podtls.io/proxy': '8443:81' }, /8443, which is taken by annotation/],
  [{ proxy: '8443:80', 'proxy-clients': '' }, /proxy-clients/],
  [{ proxy: '8443:80', 'proxy-clients': '*/*' }, /not NAMESPACE\/SERVICEACCOUNT/],
  [{ proxy: '8443:80', 'proxy-clients': 'ops' }, /not NAMESPACE\/SERVICEACCOUNT/],
  [{ proxy: '8443:80', 'proxy-clients': 'ops/prom*' }, /not NAMESPACE\/SERVICEACCOUNT/],
  [{ proxy: '8443:80', 'proxy-max-connections': '0' }, /from 1 to/],
  [{ 'proxy-clients': 'ops/*' }, /proxy-clients does not go with.*list the ports/],
  [{ proxy: '8443:80', 'trust-only': 'true' }, /has no certificate/],
  [{ proxy: '8443:80', hosts: 'fleet' }, /other machines/],
  [{ proxy: '8443:80', usages: 'client' }, /needs the usage server/],
  [{ proxy: '8443:80/grpc' }, /ends in "\/grpc": expected \/h2, \/http1 or \/proxy-protocol/],
  [{ proxy: '8443:80/h2/http1' }, /both \/h2 and \/http1/],
  [{ proxy: '8443:9405' }, /9405, which is taken by the sidecar's metrics/],
  [{ connect: '6379:6380' }, /not LOCAL-PORT:HOST:PORT/],
  [{ connect: '6379:rediss://redis:6380' }, /not LOCAL-PORT:HOST:PORT/],
  [{ connect: '6379:fd00::1:6380' }, /not LOCAL-PORT:HOST:PORT/],
  [{ connect: '6379:*.shop.svc:6380' }, /neither a DNS name nor an IP address/],
  [{ connect: '3306:db:3306/mysql' }, /expected \/postgres, or nothing/],
  [{ connect: '6379:a:1, 6379:b:1' }, /local port 6379 is listed twice/],
  [{ connect: '6379:a:1', 'b.podtls.io/connect': '6379:b:1' }, /6379, which is taken by annotation podtls.io\/connect/],
  [{ connect: '9405:a:1' }, /taken by the sidecar's metrics/],
  [{ connect: '6379:localhost:6379' }, /dials its own local port/],
  // Whoever reached the proxy would be sent on with the pod's certificate.
  [{ connect: '6379:redis:6380', proxy: '8443:6379' }, /6379, which is taken by the app behind/],
  [{ connect: '6379:redis:6380', usages: 'server' }, /needs the usage client/],
  [{ connect: '6379:redis:6380', hosts: 'fleet' }, /other machines/],
  [{ connect: '6379:redis:6380', mode: 'once' }, /needs the sidecar/],
  [{ 'proxy-max-connections': '5' }, /does not go with/],
])('%j is refused', (annotations, cause) => {
  expect(() => configOf(annotations)).toThrow(cause);
});

test.each([
  [{}, {}, 'watched'],
  [{ names: 'pod', 'proxy-clients': 'ops/*' }, { args: ['--ca=/var/run/podtls-db/ca.crt'] }, 'watched'],
  [{}, { args: ['--ca=/var/run/podtls/ca.crt'] }, 'none'],
  [{}, { env: [{ name: 'TLS', value: '/var/run/podtls' }] }, 'none'],
  [{ format: 'pkcs12' }, {}, 'none'],
  [{ reload: 'http://127.0.0.1:8081/' }, {}, 'reload'],
  [{ 'on-trust-change': 'evict' }, {}, 'evict'],
])('with %j and the container %j, on-trust-change is %s', (annotations, container, expected) => {
  expect(configOf({ proxy: '8443:8080', ...annotations }, container).onTrustChange).toBe(expected);
});

test.each([
  [{}, '96Mi'],
  [{ proxy: '8443:8080' }, '256Mi'],
  [{ connect: '6379:redis:6380' }, '496Mi'],
  [{ connect: '6379:redis:6380', proxy: '8443:8080' }, '496Mi'],
  [{ proxy: '8443:8080', 'proxy-max-connections': '16', 'b.podtls.io/proxy': '9443:8080' }, '258Mi'],
  [{ proxy: '8443:8080', 'memory-limit': '128Mi' }, '128Mi'],
])('with %j the sidecar may use %s, and requests no more than any', (annotations, memory) => {
  const [{ resources }] = podOf(annotations, { resources: { requests: { memory: '1Gi' } } }).spec.initContainers;
  expect(resources).toMatchObject({ requests: { memory: '24Mi' }, limits: { memory } });
});

test("connect's routes are read as people type them, and a Service's bare name gets its namespace", () => {
  const connect = '6379 : Redis : 6380,\r\n5432:DB.Other.svc.:5432 / Postgres, 1:[FD00:0::1]:2, 3:10.0.0.1:4,';
  expect(configOf({ connect })).toMatchObject({
    onTrustChange: 'watched',
    proxy: {
      routes: [],
      connect: [
        { localPort: 6379, host: 'redis.shop.svc', port: 6380 },
        { localPort: 5432, host: 'db.other.svc', port: 5432, protocol: 'postgres' },
        { localPort: 1, host: 'fd00::1', port: 2 },
        { localPort: 3, host: '10.0.0.1', port: 4 },
      ],
    },
  });
});

test("connect is refused under hostNetwork, and on a port of the app's own", () => {
  const annotations = { connect: '6379:redis:6380' };
  expect(() => injected(podWith({ hostNetwork: true }, annotations))).toThrow(/every process on the node/);
  expect(() => podOf(annotations, { ports: [{ containerPort: 6379 }] })).toThrow(/taken by container app/);
});

const GRPC = { grpc: { port: 8080 } };
test.each([
  ['8443:8080', {}, undefined],
  ['8443:8080/H2/proxy-protocol', {}, 'h2'],
  ['8443:8080', { ports: [{ name: 'grpc', containerPort: 8443 }] }, 'h2'],
  ['8443:8080', { ports: [{ name: 'tcp-h2c', containerPort: 8080 }] }, 'h2'],
  ['8443:8080', { ports: [{ name: 'grpc-web', containerPort: 8443 }] }, undefined],
  ['8443:8080', { ports: [{ name: 'grpc', containerPort: 9000 }] }, undefined],
  ['8443:8080/http1', { ports: [{ name: 'grpc', containerPort: 8443 }] }, 'http1'],
  ['8443:8080', { readinessProbe: GRPC }, 'h2'],
  ['8443:8080', { readinessProbe: GRPC, livenessProbe: { httpGet: { port: 8080 } } }, undefined],
])('the route %s of the container %j has the protocol %s', (proxy, container, protocol) => {
  expect(configOf({ proxy }, container).proxy.routes[0].protocol).toBe(protocol);
});

test("only the ports that nothing else needs are served on loopback, held, or dialled at the pod's IP", () => {
  const pod = podOf({
    proxy: '8443:8080, 9100:9100, 8080:7000',
    'b.podtls.io/proxy': '6443:7000, 5443:5000',
    'b.podtls.io/proxy-clients': 'ops/*',
    'c.podtls.io/proxy': '4443:4000',
  });
  expect(frozenIn(pod).credentials.map(({ proxy }) => proxy)).toMatchObject([
    { loopbackPorts: [8443], heldPorts: [], portsOnPodIp: [] },
    { loopbackPorts: [6443, 5443], heldPorts: [7000, 5000], portsOnPodIp: [] },
    { loopbackPorts: [4443], heldPorts: [], portsOnPodIp: [4000] },
  ]);
});
