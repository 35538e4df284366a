import { expect, test } from 'vitest';
import { PODS } from '../../../kube/resources.ts';
import { systemClock } from '../../../shared/process/clock.ts';
import { eventually, POD_IPS, startRig } from '../../support/rig.ts';
import { hurriedClock, metric, reissue } from './app.ts';

const HOUR = 3_600_000;

async function start(eviction, cleanUp) {
  const clock = hurriedClock();
  const rig = await startRig({ settings: { eviction }, clock: { ...systemClock, now: clock.now } }, cleanUp);
  const pod = await rig.startPod({ annotations: { reload: 'evict', lifetime: '10h' }, sidecar: { clock } });
  return { rig, pod, clock };
}

test.concurrent("a pod is evicted near its first certificate's expiry, and not for a gained name", async (t) => {
  const { rig, pod, clock } = await start(true, t.onTestFinished);
  await reissue(rig, pod, 'a');
  clock.offset = 5 * HOUR;
  await reissue(rig, pod, 'b');
  expect(rig.cluster.list(PODS)).toHaveLength(1);

  // A restarted sidecar still knows which certificate the app started with.
  await pod.stopSidecar();
  pod.startSidecar({ podIPs: POD_IPS, clock });
  clock.offset = 8.2 * HOUR;
  await eventually(() => expect(rig.events()).toMatchObject([{ reason: 'EvictedForRenewal' }]));
  expect(rig.cluster.list(PODS)).toEqual([]);
});

test.concurrent('without eviction.enabled the pod stays, and is told the fix from its start', async (t) => {
  const { rig, pod, clock } = await start(false, t.onTestFinished);
  const warning = { reason: 'EvictionDisabled', message: expect.stringContaining('eviction.enabled') };
  await eventually(() => expect(rig.events()).toMatchObject([warning]));
  clock.offset = 8.2 * HOUR;
  await eventually(async () => expect(await metric(pod, 'podtls_reloads_total', 'failure')).toBeGreaterThan(0));
  expect(rig.cluster.list(PODS)).toHaveLength(1);
});
