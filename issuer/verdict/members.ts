/** The state of one controller's pods, summed up once, so that judging each of them takes constant time. */
import { groupBy } from '../../shared/values/list.ts';
import type { Owner, Pod } from '../cache/objects.ts';

/** Of the pods that neither terminate nor have finished. */
export interface Members {
  uids: Set<string>;
  /** The UIDs of those that are not Ready, or have only just turned Ready. */
  unsettled: string[];
  /** When the newest was created: of all, of those whose app has started, and of those that have settled. */
  newest: { any: number; started: number; settled: number };
}

/** How long a pod must have been Ready. One with no readiness probe is Ready before it has joined its peers. */
export const SETTLE_MS = 10_000;

/** `pods` are those of one namespace. The ones with no controller count as the members of one. */
export function membersByOwner(pods: Pod[], now: number): (owner: Owner | undefined) => Members {
  const present = pods.filter(({ terminating, finished }) => !terminating && !finished);
  const byOwner = groupBy(present, ({ owner }) => owner?.uid ?? '');
  const sums = new Map([...byOwner].map(([uid, members]) => [uid, sumUp(members, now)]));
  return (owner) => sums.get(owner?.uid ?? '') ?? sumUp([], now);
}

function sumUp(pods: Pod[], now: number): Members {
  const isSettled = ({ readySince = Infinity }: Pod): boolean => readySince + SETTLE_MS <= now;
  const newestOf = (some: Pod[]): number => some.reduce((time, { createdAt }) => Math.max(time, createdAt), -Infinity);
  return {
    uids: new Set(pods.map(({ uid }) => uid)),
    unsettled: pods.filter((pod) => !isSettled(pod)).map(({ uid }) => uid),
    newest: {
      any: newestOf(pods),
      started: newestOf(pods.filter(({ hasStarted }) => hasStarted)),
      settled: newestOf(pods.filter(isSettled)),
    },
  };
}
