import { expect, test } from 'vitest';
import { configOf, injected, patchFor, podWith } from '../../support/injection.ts';

const app = (fields) => ({ containers: [{ name: 'app', image: 'app', ...fields }] });
const frozen = (spec, annotations = {}) => configOf(injected(podWith(spec, annotations))).credentials[0];
const portsOf = ({ verifyPorts = [], otherPorts = [] }) => [verifyPorts.map(({ port }) => port), otherPorts];
const PORTS = [
  { containerPort: 8443, name: 'https' },
  { containerPort: 9443, name: 'tcp-tls' },
  { containerPort: 8080, name: 'http' },
  { containerPort: 7000, name: 'tlsless' },
  { containerPort: 443, name: 'https-quic', protocol: 'UDP' },
];

test.each([
  [{}, [8443, 9443], [8080, 7000]],
  [{ 'verify-port': '7000' }, [7000], [8443, 9443, 8080]],
  [{ 'verify-port': 'none' }, [], []],
  [{ reload: 'none' }, [8443, 9443], []],
  [{ reload: 'evict' }, [], []],
  [{ 'trust-only': 'true' }, [], []],
  [{ mode: 'once' }, [], []],
  [{ proxy: '8443:8080' }, [9443], [7000]],
])('with %j it checks the ports %j, and tries %j before an eviction', (annotations, checked, others) => {
  expect(portsOf(frozen(app({ ports: PORTS }), annotations))).toEqual([checked, others]);
});

test('an HTTPS probe marks its port, by number or by name, unless it goes to another host', () => {
  const probe = (port, more = {}) => ({ httpGet: { scheme: 'HTTPS', port, ...more } });
  const probes = {
    readinessProbe: probe('http'),
    livenessProbe: probe(6443),
    startupProbe: probe(1, { host: 'other' }),
  };
  expect(portsOf(frozen(app({ ports: PORTS.slice(2), ...probes })))).toEqual([[8080, 6443], [7000]]);
});

test.each([
  [{}, undefined],
  [{ layout: 'files' }, true],
  [{ mode: 'once' }, true],
  [{ hosts: 'fleet' }, true],
])("with %j the app's mount has readOnly: %s", (annotations, readOnly) => {
  const pod = injected(podWith({}, annotations));
  expect(pod.spec.containers[0].volumeMounts[0].readOnly).toBe(readOnly);
  expect(configOf(pod).credentials[0].writableMounts === undefined).toBe(readOnly === true);
});

test('a read-only mount that the user wrote stays, and the sidecar knows that it sees no read there', () => {
  const pod = injected(
    podWith(app({ volumeMounts: [{ name: 'podtls', mountPath: '/var/run/podtls', readOnly: true }] })),
  );
  expect(pod.spec.containers[0].volumeMounts).toMatchObject([{ readOnly: true }]);
  expect(configOf(pod).credentials[0].writableMounts.all).toBe(false);
  expect(patchFor(pod)).toEqual([]);
});

test('a copy of a running pod is admitted, though it has the record of the original', () => {
  expect(patchFor(injected(podWith({}, { record: '{"uid":"1"}' })))).toEqual([]);
});

test.each([
  [['wget', '-qO-', 'http://127.0.0.1:9090/-/ready'], undefined],
  [['sh', '-c', 'exec curl --fail http://localhost:9090/-/ready'], undefined],
  [['curl', 'https://localhost:9090/'], true],
  [['sh', '-c', 'cat /var/run/podtls/ca.crt && curl http://localhost/'], true],
  [['/health.sh'], true],
])('the exec probe %j may be what reads the files: %s', (command, mayRead) => {
  expect(frozen(app({ readinessProbe: { exec: { command } } })).ignoresConnections).toBe(mayRead);
});
