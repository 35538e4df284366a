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
  [{ proxy: '8443:8080', 'proxy-max-connections': '16', 'b.podtls.io/proxy': '9443:8080' }, '260Mi'],
  [{ proxy: '8443:8080', 'memory-limit': '128Mi' }, '128Mi'],
])('with %j the sidecar may use %s, and requests no more than any', (annotations, memory) => {
  const [{ resources }] = podOf(annotations, { resources: { requests: { memory: '1Gi' } } }).spec.initContainers;
  expect(resources).toMatchObject({ requests: { memory: '24Mi' }, limits: { memory } });
});
