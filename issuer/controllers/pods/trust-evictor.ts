/** Carries out `on-trust-change: evict`. */

import { ApiError, hasStatus } from '../../../kube/cluster.ts';
import { groupBy } from '../../../shared/values/list.ts';
import type { Pod } from '../../cache/objects.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import type { Eviction } from '../../evidence/eviction-order.ts';
import { nextToEvict, REPLACEMENT_MS, workloadOf } from '../../evidence/eviction-order.ts';
import type { Ledger } from '../../evidence/ledger.ts';
import type { Behind } from '../../evidence/roster.ts';
import { isFixedByRestart } from '../../evidence/verdict.ts';
import type { SourceContext } from '../../sources/source.ts';

export interface PlannedEviction {
  workload: string;
  chosen: Behind;
  eviction: Eviction;
}

/** Bounds the calls of one pass. */
const MAX_EVICTIONS_AT_ONCE = 20;
/** An eviction that a budget blocks is retried under the same ledger entry for this long. */
const ENTRY_MS = 60_000;

/** At most one pod of each workload. It may be evicted only once the plan is in the ledger, which makes replicas agree. */
export function planEvictions(behind: Behind[], pods: Pod[], { evictions }: Ledger, now: number): PlannedEviction[] {
  const evictable = behind.filter(({ credential, reason }) => credential.evicts && isFixedByRestart(reason));
  if (evictable.length === 0) return [];
  const members = groupBy(
    pods.filter((pod) => !pod.finished && (pod.owner || pod.credentials.some(({ evicts }) => evicts))),
    workloadOf,
  );
  const plans = [...groupBy(evictable, ({ pod }) => workloadOf(pod))].flatMap(([workload, candidates]) => {
    const all = members.get(workload) ?? [];
    const last = evictions.get(workload);
    const pod = nextToEvict(
      all,
      candidates.map((each) => each.pod),
      last,
      now,
    );
    const chosen = candidates.find((each) => each.pod === pod);
    if (!chosen) return [];
    const isRetry = last?.uid === chosen.pod.uid && now < last.at + ENTRY_MS;
    return { workload, chosen, eviction: isRetry ? last : { uid: chosen.pod.uid, at: now, members: all.length } };
  });
  // At random, so that workloads whose budgets never open cannot starve the others.
  const start = Math.floor(Math.random() * plans.length);
  return [...plans.slice(start), ...plans.slice(0, start)].slice(0, MAX_EVICTIONS_AT_ONCE);
}

/** The ledger's evictions with the planned ones, and without those that no longer matter. */
export function withPlanned({ evictions }: Ledger, plans: PlannedEviction[], now: number): Ledger['evictions'] {
  const recent = [...evictions].filter(([, { at }]) => now <= at + REPLACEMENT_MS);
  return new Map([...recent, ...plans.map(({ workload, eviction }) => [workload, eviction] as const)]);
}

export async function evictForTrust(
  { cluster, className }: SourceContext,
  events: EventRecorder,
  { pod, credential }: Behind,
): Promise<void> {
  try {
    await cluster.evict(pod);
    await events.emit(pod, {
      reason: 'EvictedForTrust',
      message: `evicted, so that the app starts with the newest root of class ${className} (credential "${credential.name}")`,
    });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // The pod has gone by itself.
    if (hasStatus(error, 404, 409)) return;
    await events.emit(pod, {
      reason: 'EvictionBlocked',
      message: `the pod must be replaced to trust a new root, and the eviction will be tried again: ${error.message}`,
    });
  }
}
