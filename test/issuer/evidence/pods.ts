/** Pods on the loopback rig whose containers run, and a class whose rotation they can hold up. */
import { CLASSES, PODS } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { hurriedClock, LOCAL_IPS } from '../../sidecar/app/app.ts';
import { HOUR } from '../../support/ca-world.ts';
import { eventually, startRig, testClock } from '../../support/rig.ts';

const SPEC = { namespaceSelector: {}, source: { managedCA: {} }, lifetime: { default: '1h', max: '1h' } };

export async function startClass(cleanUp, { spec = {}, settings = {} } = {}) {
  const cluster = installedCluster();
  const putClass = (annotations = {}, more = {}) =>
    cluster.put(CLASSES, {
      ...cluster.list(CLASSES)[0],
      metadata: { name: 'default', annotations },
      spec: { ...SPEC, ...spec, ...more },
    });
  putClass();
  const clock = hurriedClock();
  const timers = testClock();
  const rig = await startRig({ cluster, settings, clock: { ...timers, now: clock.now } }, cleanUp);
  const ca = () => cluster.list(CLASSES)[0].status?.ca;

  /** Says, as the kubelet would, that the app has started at this time. */
  const markStarted = (name, at = clock.now() + 1000) => {
    const [pod] = cluster.list(PODS, { name });
    const status = {
      ...pod.status,
      initContainerStatuses: [{ name: 'podtls', started: true }],
      containerStatuses: [{ name: 'app', state: { running: { startedAt: new Date(at) } } }],
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: new Date(at) }],
    };
    cluster.put(PODS, { ...pod, status });
  };

  return {
    rig,
    clock,
    ca,
    putClass,
    markStarted,
    behind: () => ca().behind?.map(({ name, reason }) => `${name} ${reason}`) ?? [],
    async startPod(name, annotations = {}) {
      const pod = await rig.startPod({ name, annotations, podIPs: LOCAL_IPS, sidecar: { clock } });
      markStarted(name, clock.now() - 1000);
      return pod;
    },
    async rotate() {
      putClass({ 'podtls.io/rotate': `${clock.now()}` });
      await eventually(() => ca().earliestSwitchAt.length);
    },
    /** Lets the longest leaf expire. A jump of the clock wakes nothing, but a change of the class does. */
    outlastLeaves() {
      clock.offset += HOUR + 1000;
      putClass({ ...cluster.list(CLASSES)[0].metadata.annotations, tick: `${clock.offset}` });
    },
    /** Retries, with the clock running fast. It stays within the minute by which certificates are backdated. */
    soon: (check) =>
      eventually(
        () => {
          if (clock.offset % HOUR < 45_000) {
            clock.offset += 100;
            timers.advance(100);
          }
          return check();
        },
        { timeout: 50_000 },
      ),
  };
}
