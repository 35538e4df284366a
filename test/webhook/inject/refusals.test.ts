import { expect, test } from 'vitest';
import { patchFor, podWith } from '../../support/injection.ts';

const mounting = (mountPath, name = 'mine') => ({ name: 'app', volumeMounts: [{ name, mountPath }] });
const windowsTerm = { matchExpressions: [{ key: 'kubernetes.io/os', operator: 'In', values: ['windows'] }] };
const affinity = (...nodeSelectorTerms) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
});
const signal = { reload: 'signal:HUP:nginx' };

test.each([
  ['a container of our name', { containers: [{ name: 'podtls' }] }, {}, /container podtls .* podtls.io\/inject/],
  [
    'a native sidecar of our name',
    { initContainers: [{ name: 'podtls', restartPolicy: 'Always' }] },
    {},
    /container podtls/,
  ],
  [
    'a volume of our name',
    { volumes: [{ name: 'podtls', emptyDir: {} }], containers: [mounting('/x', 'podtls')] },
    {},
    /volume podtls of container app .* podtls.io\/inject/,
  ],
  ['a mount at our path', { containers: [mounting('/var/run/podtls')] }, {}, /container app .* podtls.io\/mount-path/],
  [
    'the same path, spelled otherwise',
    { initContainers: [{ ...mounting('/run//podtls/'), name: 'setup' }] },
    {},
    /container setup/,
  ],
  ['a mount inside ours', { containers: [mounting('/etc/tls/ca.crt')] }, { 'mount-path': '/etc/tls' }, /container app/],
  [
    'a device at our path',
    { containers: [{ name: 'app', volumeDevices: [{ devicePath: '/var/run/podtls' }] }] },
    {},
    /container app/,
  ],
  ['two credentials at one path', {}, { 'peer.podtls.io/mount-path': '/var/run/podtls' }, /mount-path/],
  [
    'our metrics port',
    { containers: [{ name: 'app', ports: [{ containerPort: 9405 }] }] },
    {},
    /container app .* podtls.io\/metrics-port/,
  ],
  ['an unknown container', {}, { containers: 'ap' }, /podtls.io\/containers names "ap", but the containers are app/],
  ['Windows by os', { os: { name: 'windows' } }, {}, /Windows/],
  ['Windows by selector', { nodeSelector: { 'kubernetes.io/os': 'windows' } }, {}, /Windows/],
  ['Windows by affinity', { affinity: affinity(windowsTerm) }, {}, /Windows/],
  ["autocert's annotation", {}, { 'autocert.step.sm/name': 'web' }, /autocert.step.sm\/name/],
  ['a signal with no UID', {}, signal, /podtls.io\/run-as-user/],
  ['a signal with hostPID', { hostPID: true }, { ...signal, 'run-as-user': '5' }, /hostPID/],
  [
    'a request above its limit',
    {},
    { 'cpu-request': '1', 'cpu-limit': '500m' },
    /cpu-request .* more than .*cpu-limit/,
  ],
])('%s is refused with the fix', (_what, spec, annotations, message) => {
  expect(() => patchFor(podWith(spec, annotations))).toThrow(message);
});

test.each([
  ['mount-path', { containers: [mounting('/var/run/podtls')] }, { 'mount-path': '/tls' }],
  ['containers', { containers: [mounting('/var/run/podtls'), { name: 'other' }] }, { containers: 'other' }],
  ['metrics-port', { containers: [{ name: 'app', ports: [{ containerPort: 9405 }] }] }, { 'metrics-port': 'off' }],
  ['an affinity that also allows Linux', { affinity: affinity(windowsTerm, {}) }, {}],
  [
    "the user's own volume for the trust ConfigMap",
    { volumes: [{ name: 'podtls-trust', configMap: { name: 'podtls-trust' } }] },
    {},
  ],
])('%s is no problem, or removes one', (_what, spec, annotations) => {
  expect(patchFor(podWith(spec, annotations))).not.toEqual([]);
});
