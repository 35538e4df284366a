/** Pods on the loopback rig whose containers run, with the test in the place of the kubelet and of their controllers. */
import { readRecord } from '../../issuer/cache/record.ts';
import { CLASSES, POD_CONTROLLERS, PODS } from '../../kube/resources.ts';
import { installedCluster } from '../../rig/local-podtls.ts';
import { LOCAL_IPS } from '../sidecar/app/app.ts';
import { HOUR } from './ca-world.ts';
import { eventually, NAMESPACE, startRig } from './rig.ts';

const SPEC = { namespaceSelector: {}, source: { managedCA: {} }, lifetime: { default: '1h', max: '1h' } };
const [REPLICA_SETS] = POD_CONTROLLERS;

/** The issuer and every sidecar share one clock. Certificates last an hour. */
export async function startClass(cleanUp, { spec = {}, settings = {} } = {}) {
  const cluster = installedCluster();
  const putClass = (annotations = {}, more = {}) =>
    cluster.put(CLASSES, {
      ...cluster.list(CLASSES)[0],
      metadata: { name: 'default', annotations },
      spec: { ...SPEC, ...spec, ...more },
    });
  putClass();
  const rig = await startRig({ cluster, settings }, cleanUp);
  const { clock } = rig;
  const ca = () => cluster.list(CLASSES)[0].status?.ca;
  const stored = (name) => cluster.list(PODS, { name })[0];
  const health = (name = 'web') => stored(name).status.conditions?.find(({ type }) => type === 'podtls.io/Healthy');
  const record = (name = 'web') => {
    const { annotations, uid } = stored(name).metadata;
    return readRecord(annotations['podtls.io/record'], uid)?.credentials[0];
  };

  /** Says, as the kubelet would, that each container has started at this time. Init containers run only once. */
  const markStarted = (name, at = clock.now() + 1000, { isReady = true } = {}) => {
    const pod = stored(name);
    const startedAt = new Date(at);
    const restartCount = (pod.status.containerStatuses?.[0].restartCount ?? -1) + 1;
    const ready = { type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime: startedAt };
    const status = {
      ...pod.status,
      initContainerStatuses:
        pod.status.initContainerStatuses ??
        pod.spec.initContainers.map(({ name, restartPolicy }) =>
          restartPolicy ? { name, started: true } : { name, state: { terminated: { exitCode: 0, startedAt } } },
        ),
      containerStatuses: pod.spec.containers.map(({ name }) => ({
        name,
        restartCount,
        state: { running: { startedAt } },
      })),
      conditions: [ready, ...(pod.status.conditions?.filter(({ type }) => type !== 'Ready') ?? [])],
    };
    cluster.put(PODS, { ...pod, status });
  };

  return {
    rig,
    clock,
    ca,
    putClass,
    markStarted,
    health,
    record,
    names: () => cluster.list(PODS).map(({ metadata }) => metadata.name),
    reasons: (name = 'web') => rig.events(name).map(({ reason }) => reason),
    behind: () => ca().behind?.map(({ name, reason }) => `${name} ${reason}`) ?? [],
    /** Gives the owner reference for its pods. */
    putReplicaSet(name, replicas) {
      const { uid } = cluster.put(REPLICA_SETS, {
        metadata: { namespace: NAMESPACE, name },
        spec: { replicas },
      }).metadata;
      return { apiVersion: 'apps/v1', kind: 'ReplicaSet', name, uid, controller: true };
    },
    /** `reads` are the files that the app reads as it starts. */
    async startPod(name, annotations = {}, { owner, reads = [], isReady, ...manifest } = {}) {
      const pod = await rig.startPod({ name, annotations, podIPs: LOCAL_IPS, sidecar: { clock }, ...manifest });
      const { metadata } = stored(name);
      const creationTimestamp = new Date(clock.now() - 2000);
      cluster.put(PODS, {
        ...stored(name),
        metadata: { ...metadata, creationTimestamp, ownerReferences: owner && [owner] },
      });
      for (const file of reads) pod.read(file);
      markStarted(name, clock.now() - 1000, { isReady });
      return pod;
    },
    async rotate() {
      putClass({ 'podtls.io/rotate': `${clock.now()}` });
      await eventually(() => ca().earliestSwitchAt.length);
    },
    /** Lets the longest leaf expire. */
    outlastLeaves: () => clock.advance(HOUR + 1000),
    /** Retries, with the clock running fast for up to `maxMs`. */
    soon: (check, maxMs = 45_000) => clock.advanceUntil(check, maxMs),
    /** Moves the clock until the pod has another certificate. */
    async renew(pod, afterMs) {
      const { serialNumber } = pod.certificate();
      await clock.advanceUntil(() => record(pod.pod.metadata.name) !== undefined);
      clock.advance(afterMs);
      await clock.advanceUntil(() => pod.certificate().serialNumber !== serialNumber, 90_000);
    },
  };
}
