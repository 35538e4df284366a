/** The early first renewal, which shows a wrong reload during the rollout and not 16 hours later. */

import { expect, test } from 'vitest';
import { eventually, type Manifest } from '../../support/index.ts';
import { healthOf } from '../../support/verdict.ts';
import { expectUnhealthy, failuresOf, firstWith, reportOf, serialsOf, WATCHING } from './verdicts.ts';
import { type App, inTurn, newWorld, READS_ONCE, RELOADS_ON_HUP, REREADS, redis } from './workloads.ts';

const FOUR_MINUTES = 240_000;

const MISTAKES: [App, RegExp][] = [
  [
    {
      name: 'hook',
      command: ['httpd', '-f', '-p', '8080', '-h', '/tmp'],
      annotations: { 'podtls.io/reload': 'http://127.0.0.1:8080/relaod' },
    },
    /the hook answered HTTP/,
  ],
  [
    { name: 'process', command: ['sh', '-c', RELOADS_ON_HUP], annotations: { 'podtls.io/reload': 'signal:HUP:bash' } },
    /no process named bash/,
  ],
  [
    { name: 'password', ...redis({ 'podtls.io/app': 'redis' }, [{ name: 'REDIS_PASSWORD', value: 'wrong' }]) },
    /WRONGPASS|NOAUTH/,
  ],
];

const holdsCurrent = (pod: Manifest) => reportOf(pod).holds.serial === reportOf(pod).certificate.serial;

/** Each with the state that ends its rehearsal. */
const ORDINARY: [App, (pod: Manifest) => boolean][] = [
  [{ name: 'reads-once', command: READS_ONCE }, (pod) => healthOf(pod).reason === 'ReplacementPlanned'],
  [{ name: 'rereads', command: REREADS }, (pod) => reportOf(pod).rereads === 'regularly' && holdsCurrent(pod)],
  [
    { name: 'reloads', command: ['sh', '-c', RELOADS_ON_HUP], annotations: { 'podtls.io/reload': 'signal:HUP:sh' } },
    holdsCurrent,
  ],
];

/** Only the issuer changes the record and the condition, and the API server stores no write that changes nothing. */
function issuerWrites(versions: Manifest[]): string[] {
  const states = versions.map((pod) => JSON.stringify([healthOf(pod), pod.metadata.annotations['podtls.io/record']]));
  return states.filter((state, index) => index > 0 && state !== states[index - 1]);
}

export function rehearsalTests() {
  test('a wrong hook, process name or password shows within four minutes, and an ordinary pod costs three writes', async () => {
    const { ns, history, deploy } = await newWorld('rehearsal');
    for (const [app] of [...ORDINARY, ...MISTAKES]) await inTurn(() => deploy(app));

    for (const [{ name }, cause] of MISTAKES) {
      const failed = await firstWith(history, name, 'ReloadFailed');
      const { status, message, lastTransitionTime } = healthOf(failed);
      expect({ status, message }).toEqual({ status: 'False', message: expect.stringMatching(cause) });
      expect(Date.parse(lastTransitionTime) - Date.parse(failed.metadata.creationTimestamp)).toBeLessThan(FOUR_MINUTES);
      await expectUnhealthy(ns, failed, 'ReloadFailed');
    }

    for (const [{ name }, hasEnded] of ORDINARY)
      await eventually(() => serialsOf(history, name).length > 1 && hasEnded(history.pods(name)[0]), WATCHING);
    for (const [{ name }] of ORDINARY) {
      const writes = issuerWrites(history.versions(name));
      expect(writes.length, `${name}:\n${writes.join('\n')}`).toBeLessThanOrEqual(3);
      expect(failuresOf(history, name)).toEqual([]);
    }
  });
}
