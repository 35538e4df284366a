/** When a pod's turn to be replaced has come: one at a time for each controller, and for each Service. Pure functions. */
import { timestamp } from '../../shared/process/clock.ts';
import type { Owner, Pod } from '../cache/objects.ts';
import { digest } from '../runtime/digest.ts';
import { type Members, SETTLE_MS } from './members.ts';

/** An eviction whose replacement is not Ready yet. All replicas share the list of these. */
export interface Turn {
  namespace: string;
  pod: string;
  uid: string;
  at: number;
  owner?: Owner;
  /** How many pods its controller wanted. Absent for a controller that podtls cannot read. */
  wanted?: number;
  /** Its controller and its Services, as `groupsOf` gives them. */
  groups: string[];
}

/** What a controller says of itself. Both are absent for one that podtls cannot read. */
export interface Counts {
  wanted?: number;
  ready?: number;
}

export interface Wait {
  /** It completes the words "podtls keeps trying, but". */
  cause: string;
  /** Since when the thing that is awaited has been under way, if that is known. 0 for a wait that is never routine. */
  since?: number;
  /** In place of `since`: when the pod's controller last made a pod. */
  progressAt?: number;
}

/** A pod with more Services than this takes its turn with every other pod of its namespace. */
const MAX_SERVICES = 16;
const EVERY_GROUP = '*';
/** They keep the list within the 1 MiB of a ConfigMap, and one namespace from filling it. */
export const MAX_TURNS = { perNamespace: 20, total: 700 };
/** A controller that podtls cannot read, and that has had no pod for this long, is taken to be gone. */
const VANISHED_MS = 3_600_000;

/** Pods with no controller are one group in each namespace. */
export function groupsOf({ owner }: Pod, services: string[]): string[] {
  if (services.length > MAX_SERVICES) return [EVERY_GROUP];
  return [`controller ${owner?.uid}`, ...services.map((name) => `service ${name}`)].map((name) =>
    digest(name).slice(0, 8),
  );
}

/** Undefined if `pod` may be evicted now. `members` and `counts` are its controller's. */
export function whyWait(pod: Pod, groups: string[], members: Members, counts: Counts, turns: Turn[]): Wait | undefined {
  const ofNamespace = turns.filter(({ namespace }) => namespace === pod.namespace);
  return (
    whyWaitForTurn(pod, groups, members, ofNamespace) ??
    whyWaitForMembers(pod, members, counts) ??
    whyWaitForRoom(withoutTurnOf(pod, ofNamespace), MAX_TURNS.perNamespace) ??
    whyWaitForRoom(turns, MAX_TURNS.total)
  );
}

function whyWaitForTurn(pod: Pod, groups: string[], members: Members, turns: Turn[]): Wait | undefined {
  // Where old certificates or roots have broken a whole quorum, no replacement turns Ready before its peers are replaced.
  const mayOvertake = (turn: Turn): boolean =>
    pod.readySince === undefined &&
    isOfController(turn, pod) &&
    !members.uids.has(turn.uid) &&
    isSuccessor(members.newest.started, turn);
  const blocking = turns.find((turn) => overlap(groups, turn.groups) && !mayOvertake(turn));
  if (!blocking) return undefined;
  const cause = `the replacement of pod ${blocking.pod}, which was evicted at ${timestamp(blocking.at)}, is not Ready yet`;
  return { cause, since: blocking.at };
}

function whyWaitForMembers(pod: Pod, members: Members, { wanted = 0, ready = wanted }: Counts): Wait | undefined {
  if (!pod.owner) return undefined;
  const controller = `${pod.owner.kind} ${pod.owner.name}`;
  const progressAt = members.newest.any;
  if (members.uids.size < wanted)
    return { cause: `the ${controller} lacks a pod, and must not be two short`, progressAt };
  // A pod that is not Ready serves nobody, so its eviction takes nothing away.
  if (pod.readySince === undefined) return undefined;
  // The controller's own count tells of a pod that has failed while our cache lags.
  if (ready >= wanted && members.unsettled.every((uid) => uid === pod.uid)) return undefined;
  return { cause: `another pod of the ${controller} is not Ready, and it must not be two short`, progressAt };
}

function whyWaitForRoom(turns: Turn[], limit: number): Wait | undefined {
  if (turns.length < limit) return undefined;
  const since = Math.max(...turns.map(({ at }) => at));
  return { cause: 'too many other evictions are waiting for their replacements', since };
}

/** A turn takes the place of the one that it has overtaken, so a workload that never turns Ready cannot fill the list. */
export function withTurn(turns: Turn[], turn: Turn): Turn[] {
  const overtaken = turns.filter((each) => isOfController(each, turn));
  const groups = [...new Set([turn, ...overtaken].flatMap((each) => each.groups))];
  return [
    ...withoutTurnOf(turn, turns),
    { ...turn, groups: groups.length > MAX_SERVICES + 1 ? [EVERY_GROUP] : groups },
  ];
}

/** Whether the evicted pod is gone and its controller is whole again. `wanted` is what that controller wants now. */
export function isOver(turn: Turn, members: Members, wanted: number | undefined, now: number): boolean {
  const { uids, unsettled, newest } = members;
  if (uids.has(turn.uid)) return false;
  if (!turn.owner) return now >= turn.at + SETTLE_MS;
  if (wanted !== undefined) return uids.size - unsettled.length >= wanted;
  return uids.size === 0 ? now >= turn.at + VANISHED_MS : isSuccessor(newest.settled, turn);
}

function overlap(groups: string[], others: string[]): boolean {
  return [groups, others].some((each) => each.includes(EVERY_GROUP)) || groups.some((group) => others.includes(group));
}

function withoutTurnOf(pod: Pick<Pod, 'namespace' | 'owner'>, turns: Turn[]): Turn[] {
  return turns.filter((turn) => !isOfController(turn, pod));
}

function isOfController(turn: Turn, { namespace, owner }: Pick<Pod, 'namespace' | 'owner'>): boolean {
  return turn.namespace === namespace && turn.owner?.uid === owner?.uid;
}

/** A creation time is rounded down to a second, and is by the API server's clock. */
function isSuccessor(createdAt: number, { at }: Turn): boolean {
  return createdAt >= at - SETTLE_MS / 2;
}
