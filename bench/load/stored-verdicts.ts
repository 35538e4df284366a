/** Watches at the API server what the issuer stores on the fleet's pods. */
import { eventually } from '../../e2e/support/eventually.ts';
import { readRecord } from '../../issuer/cache/record.ts';
import { connectToCluster } from '../../kube/connect.ts';
import { Informer } from '../../kube/informer.ts';
import { PODS } from '../../kube/resources.ts';
import { HEALTHY_CONDITION, RECORD_ANNOTATION } from '../../shared/contract/names.ts';
import { systemClock as clock } from '../../shared/process/clock.ts';
import type { Crowd, Sidecar } from './crowd.ts';
import { FLEET_NAMESPACE } from './fleet.ts';
import type { Stage } from './stage.ts';

const SETTLE_MS = 1_200_000;

export async function watchVerdicts(stage: Stage) {
  process.env.KUBECONFIG = stage.issuer.env.KUBECONFIG;
  const stop = new AbortController();
  const log = { info() {}, warn() {}, error() {} };
  const writes = new Map<string, number>();
  const pods = new Informer(
    { cluster: connectToCluster(clock), clock, log, signal: stop.signal },
    {
      resource: PODS,
      scope: { namespace: FLEET_NAMESPACE },
      trim: ({ metadata, status }) => ({
        record: readRecord(metadata?.annotations?.[RECORD_ANNOTATION], metadata?.uid),
        condition: status?.conditions?.find(({ type }) => type === HEALTHY_CONDITION),
      }),
      changed: (key, now, before) => now && before && writes.set(key, (writes.get(key) ?? 0) + 1),
    },
  ).start();
  await eventually(() => pods.synced, { timeout: SETTLE_MS });

  function isStored({ pod, app }: Sidecar): boolean {
    const { record, condition } = pods.get(pod.name, FLEET_NAMESPACE) ?? {};
    const [stored, sent] = [record?.credentials[0]?.report, app?.report()];
    return (
      Boolean(app?.isSettled) &&
      condition?.status === 'True' &&
      stored?.certificate?.serial === sent?.certificate?.serial &&
      stored?.holds?.serial === sent?.holds?.serial &&
      Boolean(stored?.staleSince) === Boolean(sent?.staleSince)
    );
  }

  return {
    /** Resolves once every pod is healthy, with its last report in its record. */
    allStored: (crowd: Crowd) =>
      eventually(() => crowd.sidecars.every(isStored), { timeout: SETTLE_MS, interval: 2000 }),
    /** How often each pod's verdict has changed since the last call. The pods with no change are left out. */
    takeWrites(): number[] {
      const counts = [...writes.values()];
      writes.clear();
      return counts;
    },
    stop: () => stop.abort(),
  };
}
