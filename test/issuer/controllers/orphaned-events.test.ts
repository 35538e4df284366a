import { expect, test } from 'vitest';
import { ApiError } from '../../../kube/cluster.ts';
import { EVENTS, PODS, SECRETS } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { startRig, testClock } from '../../support/rig.ts';

const FIRST = { namespace: 'podtls', name: 'issuer-a' };

/** The replica `issuer-a` has reported a problem, and has stopped before the problem ended. */
async function afterAReplicaStopped() {
  const [cluster, clock] = [installedCluster(), testClock()];
  const start = (podName) => startRig({ cluster, clock, settings: { podName } });
  const reported = () => cluster.list(EVENTS).filter(({ reason }) => reason === 'IssuerFault');
  cluster.put(PODS, { metadata: FIRST });
  const first = await start(FIRST.name);
  const recover = cluster.intercept('create', (proceed, resource) =>
    resource === SECRETS ? Promise.reject(new ApiError(403, 'exceeded quota')) : proceed(),
  );
  await cluster.delete(SECRETS, { namespace: 'podtls', name: 'podtls-webhook-tls' });
  await clock.advanceUntil(() =>
    expect(reported()).toMatchObject([{ message: expect.stringContaining('at issuer-a') }]),
  );
  await first.stop();
  recover();
  return { cluster, clock, start, reported };
}

test.for([
  ['is deleted', (cluster) => cluster.delete(PODS, FIRST)],
  ['has failed', (cluster) => cluster.put(PODS, { metadata: FIRST, status: { phase: 'Failed' } })],
  ['is terminating', (cluster) => cluster.put(PODS, { metadata: { ...FIRST, deletionTimestamp: new Date() } })],
])("a replica's Event stays until its pod %s, and then another replica removes it", async ([, end]) => {
  const { cluster, clock, start, reported } = await afterAReplicaStopped();
  let reads = 0;
  cluster.intercept('get', (proceed, resource) => {
    if (resource === PODS) reads++;
    return proceed();
  });
  await start('issuer-b');
  await clock.advanceUntil(() => expect(reads).toBeGreaterThan(1));
  expect(reported()).toHaveLength(1);
  await end(cluster);
  await clock.advanceUntil(() => expect(reported()).toEqual([]));
});

test('a replica that restarts in its pod removes the Events from before', async () => {
  const { clock, start, reported } = await afterAReplicaStopped();
  await start(FIRST.name);
  await clock.advanceUntil(() => expect(reported()).toEqual([]));
});
