/** Pods share parts of their patches. None may get a part that was made for another. */
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { inject } from '../../../webhook/inject/inject.ts';
import { Memo } from '../../../webhook/inject/memo.ts';
import { DEFAULT_INJECTION } from '../../../webhook/resources/defaults.ts';
import { configOf, injected, podWith } from '../../support/injection.ts';

/** Each field has one of its values, or is absent. */
const some = (fields) =>
  fc
    .record(
      Object.fromEntries(Object.entries(fields).map(([key, values]) => [key, fc.constantFrom(undefined, ...values)])),
    )
    .map((value) => JSON.parse(JSON.stringify(value)));

const limited = (cpu) => ({ limits: { cpu, memory: '1Gi' } });
const review = fc.record({
  annotations: fc.constantFrom(
    {},
    { lifetime: '1h' },
    { mode: 'once' },
    { proxy: '8443:8080' },
    { 'b.podtls.io/class': 'b' },
  ),
  container: some({
    name: ['app', 'web'],
    args: [['--cert=/var/run/podtls/tls.crt']],
    resources: [limited('50m'), limited('2'), { requests: { cpu: '1' } }],
    securityContext: [{ runAsUser: 7 }, { seccompProfile: { type: 'RuntimeDefault' } }],
  }),
  spec: some({ hostNetwork: [true], securityContext: [{ fsGroup: 1 }], terminationGracePeriodSeconds: [7200] }),
  settings: some({
    issuerRoots: ['old', 'new'],
    limitRanges: [[{ spec: { limits: [{ type: 'Container', max: { memory: '64Mi' } }] } }]],
  }),
});

function outcomeOf(injectPod, { annotations, container, spec, settings }) {
  const pod = podWith({ containers: [{ name: 'app', ...container }], ...spec }, annotations);
  try {
    return injectPod(pod, 'shop', { ...DEFAULT_INJECTION, ...settings });
  } catch (error) {
    return error.message;
  }
}

test('a pod gets the same patch after any other pods as from a webhook that has just started', async () => {
  // Each review differs from the one before it in one part, so a part that the key leaves out would show.
  const steps = fc.sample(fc.tuple(fc.constantFrom('annotations', 'container', 'spec', 'settings'), review), {
    seed: 17,
    numRuns: 150,
  });
  let current = steps[0][1];
  let patches = 0;
  for (const [part, other] of steps) {
    current = { ...current, [part]: other[part] };
    vi.resetModules();
    const fresh = await import('../../../webhook/inject/inject.ts');
    const outcome = outcomeOf(inject, current);
    expect(outcome).toEqual(outcomeOf(fresh.inject, current));
    if (Array.isArray(outcome)) patches++;
  }
  expect(patches).toBeGreaterThan(75);
});

test.each([
  ['image', 'mirror.example/podtls:1'],
  ['imagePullPolicy', 'Never'],
  ['namespace', 'elsewhere'],
  ['issuerAddress', '10.96.0.99'],
  ['issuerRoots', 'the next root'],
])('the next pod has a changed %s', (name, value) => {
  expect(JSON.stringify(injected(podWith()))).not.toContain(value);
  expect(JSON.stringify(injected(podWith(), { [name]: value }))).toContain(value);
});

test('annotations whose texts run together alike are told apart', () => {
  const command = 'exec:true';
  injected(podWith({}, { reload: command, lifetime: '1h' }));
  const { credentials } = configOf(injected(podWith({}, { reload: `${command}18:podtls.io/lifetime2:1h` })));
  expect(credentials[0].request.lifetimeSeconds).toBeUndefined();
});

test("a caller that changes its patch does not change the next pod's", () => {
  const [first, copy] = [0, 1].map(() => inject(podWith(), 'shop', DEFAULT_INJECTION));
  const before = structuredClone(copy);
  for (const { value } of first) for (const item of [value].flat()) Object.assign(Object(item), { name: 'changed' });
  expect(inject(podWith(), 'shop', DEFAULT_INJECTION)).toEqual(before);
});

test('a memo keeps neither many results nor those of long keys', () => {
  const memo = new Memo();
  const isKept = (key) => memo.get(key, () => 'again') === 'first';
  const keys = [...Array(1000).keys()].map(String);
  for (const key of [...keys, 'x'.repeat(10_000)]) memo.get(key, () => 'first');
  expect(keys.toReversed().filter(isKept)).toHaveLength(128);
  expect(isKept('x'.repeat(10_000))).toBe(false);
});
