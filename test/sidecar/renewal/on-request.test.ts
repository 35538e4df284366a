import { expect, test } from 'vitest';
import { PODS } from '../../../kube/resources.ts';
import { renewRequestOf } from '../../../shared/contract/app-report.ts';
import { eventually } from '../../support/rig.ts';
import { startClass } from '../../support/running-pods.ts';
import { LOCAL_IPS, reissue } from '../app/app.ts';

async function setUp(cleanUp, annotations = {}) {
  const world = await startClass(cleanUp);
  const { rig } = world;
  const pod = await world.startPod('web', annotations);
  const ask = (value) => {
    const [stored] = rig.cluster.list(PODS);
    stored.metadata.annotations['podtls.io/renew'] = value;
    rig.cluster.put(PODS, stored);
  };
  return { ...world, pod, ask, issued: () => rig.log().filter((line) => line.audit).length };
}

test.concurrent('each new value brings one new key, and an old one, a restart or its removal bring none', async ({
  onTestFinished,
}) => {
  const { rig, pod, clock, ask, issued } = await setUp(onTestFinished, { renew: 'copied from another pod' });
  const before = pod.read('tls.key');
  ask('');
  await eventually(() => expect(pod.read('tls.key')).not.toBe(before));
  await pod.stopSidecar();
  pod.startSidecar({ podIPs: LOCAL_IPS, clock });
  await reissue(rig, pod, 'first');
  ask(undefined);
  await reissue(rig, pod, 'second');
  expect(issued()).toBe(4);
});

test.concurrent("requests stay within the pod's budget, and the last one is not lost", async ({ onTestFinished }) => {
  const { pod, clock, ask, issued, soon, record } = await setUp(onTestFinished);
  const startedAt = clock.now();
  for (let count = 1; count <= 7; count++) {
    const before = pod.read('tls.crt');
    ask(`${count}`);
    await (count <= 5 ? eventually : soon)(() => expect(pod.read('tls.crt')).not.toBe(before));
  }
  expect(clock.now() - startedAt).toBeGreaterThanOrEqual(20_000);
  await soon(() => expect(record().report.requested.request).toBe(renewRequestOf({ 'podtls.io/renew': '7' })), 25_000);
  expect(issued()).toBeLessThanOrEqual(9);
});
