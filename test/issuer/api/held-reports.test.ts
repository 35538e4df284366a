import { expect, test } from 'vitest';
import { eventually } from '../../support/rig.ts';
import { startClass } from '../../support/running-pods.ts';

test('a report that is held back is dropped when its sidecar hangs up, since another replica may hear a newer one', async (t) => {
  const world = await startClass(t.onTestFinished);
  const heldPolls = (count) =>
    eventually(async () => expect(await world.rig.registry.metrics()).toContain(`\npodtls_held_polls ${count}\n`));
  // The first report of a pod that is not Ready waits for the app's first read.
  const gone = await world.startPod('gone', {}, { isReady: false });
  await world.startPod('stays', {}, { isReady: false });
  await heldPolls(2);
  await gone.stopSidecar();
  await heldPolls(1);
  await world.soon(() => expect(world.record('stays').report).toHaveProperty('certificate'));
  expect(world.record('gone')?.report).toBeUndefined();
});
