/** The sidecar's resources under LimitRanges and quotas. e2e/admission/policies.test.ts has the API server judge the same. */
import { expect, test } from 'vitest';
import { injected, patchFor, podWith, sidecarOf } from '../../support/injection.ts';

const ranges = (...limits) => ({ limitRanges: [{ metadata: { name: 'range' }, spec: { limits } }] });
const container = (fields) => ranges({ type: 'Container', ...fields });
const app = (resources, more = {}) => ({ containers: [{ name: 'app', resources }], ...more });
const amounts = (cpu, memory) => ({ cpu, memory });
const burstable = app({ requests: amounts('100m', '128Mi'), limits: amounts('200m', '256Mi') });
const guaranteed = app({ limits: amounts('200m', '256Mi') });
const podLevel = (requests) => ({ ...burstable, resources: { requests, limits: amounts('400m', '1Gi') } });
const defaults = { default: amounts('200m', '256Mi'), defaultRequest: amounts('100m', '128Mi') };

test.each([
  ['a minimum', burstable, container({ min: amounts('50m', '128Mi') }), ['50m', '128Mi'], ['500m', '128Mi']],
  ['a maximum', burstable, container({ max: amounts('300m', '1Gi') }), ['5m', '24Mi'], ['300m', '96Mi']],
  ['a ratio', burstable, container({ maxLimitRequestRatio: amounts('3', '2') }), ['167m', '48Mi'], ['500m', '96Mi']],
  ['a minimum, Guaranteed', guaranteed, container({ min: amounts('150m', '1Mi') }), ['150m', '96Mi'], ['150m', '96Mi']],
  [
    'a maximum for the pod',
    burstable,
    ranges({ type: 'Pod', max: amounts('250m', '320Mi') }),
    ['5m', '24Mi'],
    ['50m', '64Mi'],
  ],
  [
    'defaults, in a full pod-level budget',
    podLevel(amounts('100m', '128Mi')),
    container(defaults),
    ['0', '0'],
    ['400m', '96Mi'],
  ],
])('the sidecar fits %s', (_what, spec, facts, requests, limits) => {
  const pod = injected(podWith(spec), facts);
  expect(sidecarOf(pod).resources).toEqual({ requests: amounts(...requests), limits: amounts(...limits) });
  expect(patchFor(pod, facts)).toEqual([]);
});

test("the sidecar takes no default for a disk or a device, which are the app's", () => {
  const each = { 'ephemeral-storage': '10Gi', 'example.com/gpu': '1' };
  const { resources } = sidecarOf(injected(podWith(burstable), container({ default: each, defaultRequest: each })));
  expect(resources).toMatchObject({
    requests: { 'ephemeral-storage': '0', 'example.com/gpu': '0' },
    limits: { 'ephemeral-storage': '64Mi', 'example.com/gpu': '0' },
  });
});

test('a BestEffort pod that states zeros for a quota gets a sidecar that does too', () => {
  const requests = amounts('0', '0');
  expect(sidecarOf(injected(podWith(app({ requests })))).resources).toEqual({ requests });
});

test("amounts that a LimitRange filled into the output of `podtls inject` are no one's choice", () => {
  const facts = container({ ...defaults, min: amounts('50m', '64Mi') });
  const pod = injected(podWith());
  const filled = { requests: defaults.defaultRequest, limits: defaults.default };
  for (const each of [sidecarOf(pod), pod.spec.containers[0]]) each.resources = filled;
  expect(sidecarOf(injected(pod, facts)).resources.requests).toEqual(amounts('50m', '64Mi'));
});

const quota = (spec = {}, used = '880Mi') => ({
  quotas: [{ metadata: { name: 'team' }, spec, status: { hard: { memory: '1Gi' }, used: { memory: used } } }],
});
const priority = (operator, values?) => ({
  scopeSelector: { matchExpressions: [{ scopeName: 'PriorityClass', operator, values }] },
});

test.each([
  [
    burstable,
    { 'cpu-request': '10m' },
    container({ min: { cpu: '50m' } }),
    /cpu request of 10m, .* range \(at least 50m .*podtls.io\/cpu-request/,
  ],
  [
    guaranteed,
    {},
    ranges({ type: 'Pod', max: { memory: '256Mi' } }),
    /memory request of 48Mi, .*at most 256Mi for each pod/,
  ],
  [app({ limits: { memory: '16Mi' } }), {}, container({ max: { memory: '16Mi' } }), /at most 16Mi for each container/],
  [
    podLevel(amounts('100m', '128Mi')),
    {},
    container({ min: { cpu: '50m' } }),
    /50m, which does not fit the pod's spec.resources/,
  ],
  [
    podLevel(amounts('100m', '128Mi')),
    { 'memory-request': '1Mi' },
    {},
    /spec.resources \(the containers may request 128Mi/,
  ],
  [burstable, { reload: 'exec:true' }, quota({}, '870Mi'), /runs the reload command, has a memory request of 8Mi/],
  [burstable, {}, quota(), /ResourceQuota team \(144Mi of memory is left, and the pod needs 152Mi\)/],
  [burstable, {}, quota({ scopes: ['NotBestEffort', 'NotTerminating'] }), /ResourceQuota team/],
  [{ ...burstable, priorityClassName: 'high' }, {}, quota(priority('In', ['high'])), /ResourceQuota team/],
])('where only the sidecar does not fit, the refusal is ours: %#', (spec, annotations, facts, message) => {
  expect(() => patchFor(podWith(spec, annotations), facts)).toThrow(message);
});

test.each([
  ['has room', quota({}, '872Mi')],
  ['has none for the pod alone', quota({}, '1Gi')],
  ['is for Jobs', quota({ scopes: ['Terminating'] })],
  ['is for a priority class', quota(priority('Exists'))],
  ['has a scope that we do not know', quota({ scopes: ['Future'] })],
])('a quota that %s is left to the API server', (_what, facts) => {
  expect(patchFor(podWith(burstable), facts)).not.toEqual([]);
});
