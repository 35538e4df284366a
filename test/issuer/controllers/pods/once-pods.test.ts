import { expect, test } from 'vitest';
import { ApiError } from '../../../../kube/cluster.ts';
import { PODS } from '../../../../kube/resources.ts';
import { formatWritten } from '../../../../shared/contract/once.ts';
import { timestamp } from '../../../../shared/process/clock.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../../../support/rig.ts';

const HOUR = 3_600_000;
const expiry = Date.now() + 10 * HOUR;
const written = (message = formatWritten(new Map([['default', { notAfter: expiry }]]))) => ({
  terminated: { exitCode: 0, finishedAt: timestamp(Date.now()), message },
});

async function start(eviction, cleanUp) {
  const clock = testClock();
  const rig = await startRig({ settings: { eviction }, clock }, cleanUp);
  const put = async (name, state, { phase = 'Running', namespace = NAMESPACE, ...annotations } = {}) => {
    const { pod } = await rig.createPod({ name, namespace, annotations: { mode: 'once', ...annotations } });
    rig.cluster.put(PODS, {
      ...pod,
      status: { phase, podIPs: [{ ip: '10.0.0.7' }], initContainerStatuses: [{ name: 'podtls', state }] },
    });
  };
  const reasons = (name) => rig.events(name).map(({ reason }) => reason);
  return { rig, clock, put, reasons };
}

test.concurrent('a running pod is warned in the last third, and no other', async ({ onTestFinished }) => {
  const { rig, clock, put, reasons } = await start(false, onTestFinished);
  await put('web', written());
  await put('done', written(), { phase: 'Succeeded' });
  await put('garbled', written('podtls credential "default" expires at noon\n'));
  clock.offset = 6.5 * HOUR;
  await clock.advanceUntil(() =>
    expect(rig.cluster.list(PODS)[0].status.conditions).toMatchObject([{ status: 'True' }]),
  );
  expect(reasons('web')).toEqual([]);

  clock.offset = 8.2 * HOUR;
  const message = expect.stringMatching(`expires at ${timestamp(expiry)}.*eviction.enabled`);
  await clock.advanceUntil(() =>
    expect(rig.events('web')).toMatchObject([{ type: 'Warning', reason: 'CertificateExpiring', message }]),
  );
  expect(['done', 'garbled'].flatMap(reasons)).toEqual([]);
  expect(rig.cluster.list(PODS)).toHaveLength(3);
});

test.concurrent('of bare pods, only one with reload: evict is evicted, once its budget allows', async ({
  onTestFinished,
}) => {
  const { rig, clock, put, reasons } = await start(true, onTestFinished);
  const unblock = rig.cluster.intercept('evict', () =>
    Promise.reject(new ApiError(429, 'the disruption budget needs 1 healthy pod')),
  );
  await put('stays', written());
  await put('web', written(), { reload: 'evict' });
  clock.offset = 8.2 * HOUR;
  await clock.advanceUntil(() => expect(reasons('web')).toContain('EvictionBlocked'));

  unblock();
  clock.offset += 30_000;
  await clock.advanceUntil(() => expect(reasons('web')).toContain('EvictedForRenewal'));
  expect(rig.cluster.list(PODS).map(({ metadata }) => metadata.name)).toEqual(['stays']);
});

test.concurrent('a pod that never reaches the issuer gets an Event all the same', async ({ onTestFinished }) => {
  const { clock, put, reasons } = await start(false, onTestFinished);
  await put('web', { running: { startedAt: timestamp(Date.now()) } }, { phase: 'Pending' });
  clock.offset = 20_000;
  await eventually(() => expect(reasons('web')).toEqual(['InitContainerWaiting']));
});
