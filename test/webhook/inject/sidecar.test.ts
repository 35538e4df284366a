import { expect, test } from 'vitest';
import { DEFAULT_INJECTION } from '../../../webhook/default-settings.ts';
import { configOf, injected, podWith, sidecarOf } from '../../support/injection.ts';

const as = (...users) => users.map((runAsUser, index) => ({ name: `c${index}`, securityContext: { runAsUser } }));

test.each([
  ['no UID', {}, {}, undefined, 0o444],
  ['an fsGroup, which an image that drops root loses', { securityContext: { fsGroup: 5 } }, {}, undefined, 0o444],
  ['an fsGroup and no root', { securityContext: { fsGroup: 5, runAsNonRoot: true } }, {}, undefined, 0o440],
  ['an fsGroup and two UIDs', { securityContext: { fsGroup: 5 }, containers: as(70, 71) }, {}, undefined, 0o440],
  ['an fsGroup and a root container', { securityContext: { fsGroup: 5 }, containers: as(70, 0) }, {}, undefined, 0o444],
  ['a pod-level UID', { securityContext: { runAsUser: 1000770000 } }, {}, 1000770000, 0o400],
  ['one UID on each container', { containers: as(70, 70) }, {}, 70, 0o400],
  [
    'an init container with another UID',
    { containers: as(70), initContainers: [{ name: 'i', securityContext: { runAsUser: 0 } }] },
    {},
    undefined,
    0o444,
  ],
  ['two UIDs', { containers: as(70, 71) }, {}, undefined, 0o444],
  ['pod-level root', { securityContext: { runAsUser: 0 } }, {}, 65532, 0o444],
  ['run-as-user', { containers: as(70, 71) }, { 'run-as-user': '71' }, 71, 0o400],
  ['run-as-user 0', {}, { 'run-as-user': '0' }, 0, 0o444],
  ['key-mode', { containers: as(70) }, { 'key-mode': '0440' }, 70, 0o440],
])('user and key mode with %s', (_what, spec, annotations, user, mode) => {
  const pod = injected(podWith(spec, annotations));
  const { runAsUser, runAsNonRoot } = sidecarOf(pod).securityContext;
  expect([runAsUser, runAsNonRoot, configOf(pod).credentials[0].keyMode]).toEqual([user, user !== 0, mode]);
  expect(pod.spec.securityContext).toEqual(spec.securityContext);
});

const { requests, limits, guaranteedCpu } = DEFAULT_INJECTION.resources;
const both = { cpu: '1', memory: '1Gi' };
const guaranteed = { cpu: guaranteedCpu, memory: limits.memory };
const usual = { requests, limits: { memory: limits.memory } };

test.each([
  ['BestEffort', {}, {}, {}],
  ['Burstable', { requests: { cpu: '1' } }, {}, usual],
  ['Burstable with limits', { requests: { cpu: '1m' }, limits: both }, {}, { requests, limits }],
  [
    'Guaranteed',
    { requests: { cpu: '1000m', memory: '1024Mi' }, limits: both },
    {},
    { requests: guaranteed, limits: guaranteed },
  ],
  [
    'Guaranteed, one annotation',
    { limits: both },
    { 'cpu-request': '20m' },
    { requests: { ...guaranteed, cpu: '20m' }, limits: { ...guaranteed, cpu: '20m' } },
  ],
  [
    'a request past the default limit',
    { requests: both },
    { 'memory-request': '2Gi' },
    { requests: { ...requests, memory: '2Gi' }, limits: { memory: '2Gi' } },
  ],
  ['BestEffort, annotated', {}, { 'memory-limit': '64Mi' }, { limits: { memory: '64Mi' } }],
])('resources beside %s', (_what, resources, annotations, expected) => {
  expect(sidecarOf(injected(podWith({ containers: [{ name: 'app', resources }] }, annotations))).resources).toEqual(
    expected,
  );
});

test('the sidecar shares a pod-level budget', () => {
  const spec = { resources: { limits: both }, containers: [{ name: 'app', resources: { requests: both } }] };
  expect(sidecarOf(injected(podWith(spec))).resources).toEqual({});
});

test('the token outlasts a long termination', () => {
  const { spec } = injected(podWith({ terminationGracePeriodSeconds: 7200 }));
  expect(spec.volumes.at(-1).projected.sources[0].serviceAccountToken.expirationSeconds).toBe(5 * 7200);
});

test.each([
  [{}, false],
  [{ proxy: '8443:8080' }, true],
  [{ 'fleet.podtls.io/hosts': 'fleet' }, true],
])("only a sidecar with steady work keeps V8's compilers: %o", (annotations, compiles) => {
  const { command } = sidecarOf(injected(podWith({}, annotations)));
  expect(command.includes('--no-opt')).toBe(!compiles);
});
