/** When an app that keeps exiting is told that its preset may have assumed the wrong user. */
import { expect, test } from 'vitest';
import { trimPod } from '../../../issuer/cache/objects.ts';
import { judgePod } from '../../../issuer/verdict/pod.ts';
import { injected, podWith } from '../../support/injection.ts';

const CRASHING = { name: 'app', restartCount: 2, ready: false, lastState: { terminated: { exitCode: 1 } } };
const POSTGRESQL = { app: 'postgresql' };

function conditionOf({ annotations = POSTGRESQL, spec = {}, container = {}, report = {} }) {
  const status = { containerStatuses: [{ ...CRASHING, ...container }] };
  const pod = trimPod({ ...injected(podWith(spec, annotations)), status });
  return judgePod(pod, { now: 0, mayEvict: true, rootsOf: () => undefined, newsOf: () => ({ report }) }).condition;
}

test('the condition names the user and the fix', () => {
  expect(conditionOf({})).toMatchObject({
    status: 'False',
    reason: 'KeyUserAssumed',
    message: expect.stringMatching(/only user 999 .* runAsUser/),
  });
});

test.each([
  ['the pod states its user', { spec: { securityContext: { runAsUser: 70 } } }],
  ['every user can read the key', { annotations: { app: 'nginx' } }],
  ['the app has exited only once', { container: { restartCount: 1 } }],
  ['the app is ready again', { container: { ready: true } }],
  [
    'the app has read its key',
    { report: { holds: { serial: '01', issuedAt: 0, notAfter: 3_600_000, evidence: 'read' } } },
  ],
])('the user is not blamed if %s', (_, given) => {
  expect(conditionOf(given).message).not.toContain('keeps exiting');
});
