import { expect, test } from 'vitest';
import { EVENTS, PODS } from '../../kube/resources.ts';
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

test("explain takes the end of a wait from the pod's status, when the kubelet's Events are gone", async () => {
  const rig = await startRig();
  const api = await serveApi(rig.cluster);
  const { pod } = await rig.createPod();
  rig.cluster.put(EVENTS, {
    metadata: { namespace: 'shop', name: 'wait' },
    involvedObject: { name: 'web' },
    source: { component: 'podtls-issuer' },
    reason: 'WaitingForService',
    lastTimestamp: new Date(2000),
  });
  const shownWith = async (status) => {
    rig.cluster.put(PODS, { ...pod, status });
    return (await api.json('explain', 'web')).events.length;
  };
  const running = (ms) => ({ containerStatuses: [{ name: 'app', state: { running: { startedAt: new Date(ms) } } }] });
  const initialized = (status) => ({
    conditions: [{ type: 'Initialized', status, lastTransitionTime: new Date(3000) }],
  });
  expect(await shownWith(initialized('False'))).toBe(1);
  expect(await shownWith(running(1000))).toBe(1);
  expect(await shownWith(running(3000))).toBe(0);
  expect(await shownWith(initialized('True'))).toBe(0);
});
