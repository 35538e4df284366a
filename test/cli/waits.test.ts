import { expect, test } from 'vitest';
import { EVENTS } from '../../kube/resources.ts';
import { startRig } from '../support/rig.ts';
import { serveApi } from './stand-in-api.ts';

test('explain drops the waits from before the app started, and keeps later ones and other Events', async () => {
  const rig = await startRig();
  const api = await serveApi(rig.cluster);
  await rig.createPod();
  let count = 0;
  const record = (component, reason, { message = reason, fieldPath = undefined } = {}) =>
    rig.cluster.put(EVENTS, {
      metadata: { namespace: 'shop', name: `event-${++count}` },
      involvedObject: { name: 'web', fieldPath },
      source: { component },
      reason,
      message,
      lastTimestamp: new Date(count * 1000),
    });
  const shown = async () => (await api.json('explain', 'web')).events.map(({ reason }) => reason);

  record('kubelet', 'FailedMount', { message: 'MountVolume.SetUp failed for volume "podtls-token"' });
  for (const reason of [
    'WaitingForPodIP',
    'ClassNotFound',
    'InitContainerWaiting',
    'LifetimeCapped',
    'EvictionDisabled',
  ])
    record('podtls-issuer', reason);
  record('kubelet', 'Unhealthy', { message: 'Startup probe failed: podtls credential "default" is not ready' });
  record('kubelet', 'Started', { fieldPath: 'spec.initContainers{podtls}' });
  expect(await shown()).toHaveLength(7);

  record('kubelet', 'Started', { fieldPath: 'spec.containers{app}' });
  // As after a rebuilt sandbox.
  record('podtls-issuer', 'WaitingForService');
  expect(await shown()).toEqual(['LifetimeCapped', 'EvictionDisabled', 'WaitingForService']);
});
