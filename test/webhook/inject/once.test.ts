import { expect, test } from 'vitest';
import { containersTotal } from '../../../webhook/resources/amounts.ts';
import { configOf, injected, patchFor, podWith, sidecarOf } from '../../support/injection.ts';

const once = (spec = {}, annotations = {}) => podWith(spec, { mode: 'once', ...annotations });
const app = (resources) => ({ containers: [{ name: 'app', image: 'app', resources }] });

test('the container is a plain init container, with no probe and no port', () => {
  const pod = injected(once({}, { mode: ' Once\n' }));
  expect(Object.keys(sidecarOf(pod)).filter((key) => /restartPolicy|Probe|ports/.test(key))).toEqual([]);
  expect(configOf(pod)).not.toHaveProperty('metricsPort');
  expect(patchFor(pod)).toEqual([]);
});

test.each([
  ['once', 'sidecar', 'Always'],
  ['sidecar', 'once', undefined],
])('a copy of a pod in mode %s that now says %s gets the other container', (from, to, restartPolicy) => {
  const copy = injected(podWith({}, { mode: from }));
  copy.metadata.annotations['podtls.io/mode'] = to;
  expect(injected(copy).spec.initContainers.map((each) => each.restartPolicy)).toEqual([restartPolicy]);
});

const mesh = {
  name: 'istio-proxy',
  image: 'mesh',
  restartPolicy: 'Always',
  resources: { requests: { memory: '40Mi' } },
};

test.each([
  ['no amounts', app(undefined)],
  ['tiny requests', app({ requests: { cpu: '1m', memory: '4Mi' } })],
  ['only a CPU request', app({ requests: { cpu: '1' } })],
  ['equal requests and limits', app({ limits: { cpu: '50m', memory: '64Mi' } })],
  ['a mesh proxy that runs meanwhile', { ...app({ requests: { memory: '8Mi' } }), initContainers: [mesh] }],
])('it adds no request to a pod with %s', (_what, spec) => {
  const pod = once(spec);
  for (const resource of ['cpu', 'memory']) {
    const total = ({ spec }) => containersTotal(spec, 'requests', resource) ?? 0;
    expect(total(injected(pod))).toBe(total(pod));
  }
});

test.each([
  [
    { cpu: '4', memory: '1Gi' },
    { cpu: '500m', memory: '96Mi' },
  ],
  [
    { cpu: '10m', memory: '16Mi' },
    { cpu: '20m', memory: '48Mi' },
  ],
])('a Guaranteed pod with %j stays Guaranteed, and the container can run', (limits, own) => {
  expect(sidecarOf(injected(once(app({ limits })))).resources).toEqual({ requests: own, limits: own });
});

test('an annotation still sets an amount', () => {
  const pod = injected(once(app({ requests: { cpu: '1m' } }), { 'cpu-request': '200m' }));
  expect(sidecarOf(pod).resources.requests.cpu).toBe('200m');
});

test.each([
  [{ reload: 'http://127.0.0.1:8080/' }, 'set podtls.io/reload to auto, evict or none'],
  [{ reload: 'signal:HUP:app' }, 'podtls.io/reload needs the sidecar'],
  [{ 'peer.podtls.io/reload': 'exec:true' }, 'peer.podtls.io/reload needs the sidecar'],
  [{ proxy: '8443:8080' }, 'podtls.io/proxy needs the sidecar'],
  [{ 'verify-port': '8443' }, 'set podtls.io/verify-port to none'],
  [{ 'on-trust-change': 'watched' }, 'set podtls.io/on-trust-change to none'],
  [{ 'metrics-port': '9000' }, 'podtls.io/metrics-port needs the sidecar'],
  [{ app: 'nginx' }, 'which podtls.io/app: nginx sets, needs the sidecar'],
  [{ mode: 'twice' }, 'expected one of sidecar, once'],
])('%j is refused', (annotations, message) => {
  expect(() => patchFor(once({}, annotations))).toThrow(message);
});

test.each([{ reload: 'evict' }, { reload: 'none', 'metrics-port': 'off' }, { format: 'pkcs12', layout: 'files' }])(
  '%j is admitted',
  (annotations) => expect(configOf(injected(once({}, annotations))).once).toBeDefined(),
);
