/** When a pod's turn to be replaced has come: one at a time for each controller, and for each Service. Pure functions. */
import { timestamp } from '../../shared/process/clock.ts';
import type { Owner, Pod } from '../cache/objects.ts';
import { digest } from '../runtime/digest.ts';
import type { Replacement } from './certificate.ts';
import { lateAt, lifeOf } from './times.ts';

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

export interface Wait {
  /** It completes the words "podtls keeps trying, but". */
  cause: string;
  /** Since when the thing that is awaited has been under way, if that is known. */
  since?: number;
}

/** How long a pod must have been Ready. One with no readiness probe is Ready before it has joined its peers. */
const SETTLE_MS = 10_000;
/** A pod with more Services than this takes its turn with every other pod of its namespace. */
const MAX_SERVICES = 16;
const EVERY_GROUP = '*';
/** A controller that podtls cannot read, and that has had no pod for this long, is taken to be gone. */
const VANISHED_MS = 3_600_000;

/** Pods with no controller are one group in each namespace. */
export function groupsOf({ owner }: Pod, services: string[]): string[] {
  const names = [`controller ${owner?.uid}`, ...services.map((name) => `service ${name}`)];
  return services.length > MAX_SERVICES ? [EVERY_GROUP] : names.map((name) => digest(name).slice(0, 8));
}

/** Early enough for each of `pods` pods to have its turn before the last one is late. */
export function startAt(pod: Pod, { earliestAt, latestAt, held }: Replacement, pods: number): number {
  if (!held) return latestAt;
  const startMs = (pod.readySince ?? 0) - pod.createdAt;
  const turnMs = Math.min(Math.max(2 * startMs, 10_000), 600_000) + SETTLE_MS;
  const forAll = lateAt(held) - lifeOf(held) / 20 - (pods - 1) * turnMs;
  return Math.max(earliestAt, Math.min(latestAt, forAll));
}

/**
 * Undefined if `pod` may be evicted now. `members` are the pods of its controller that neither terminate nor have
 * finished, and `wanted` is how many that controller wants.
 */
export function whyWait(
  pod: Pod,
  groups: string[],
  members: Pod[],
  wanted: number | undefined,
  turns: Turn[],
  now: number,
): Wait | undefined {
  const isShared = (turn: Turn): boolean =>
    turn.namespace === pod.namespace &&
    [...groups, ...turn.groups].some(
      (group) => group === EVERY_GROUP || (groups.includes(group) && turn.groups.includes(group)),
    );
  const isDown = pod.readySince === undefined;
  // Where old certificates or roots have broken a whole quorum, no replacement turns Ready before its peers are replaced.
  const blocking = turns.find(
    (turn) => isShared(turn) && !(isDown && turn.owner?.uid === pod.owner?.uid && hasSuccessor(turn, members)),
  );
  if (blocking) {
    const cause = `the replacement of pod ${blocking.pod}, which was evicted at ${timestamp(blocking.at)}, is not Ready yet`;
    return { cause, since: blocking.at };
  }
  if (!pod.owner) return undefined;
  const controller = `${pod.owner.kind} ${pod.owner.name}`;
  if (members.length < (wanted ?? 0)) return { cause: `the ${controller} lacks a pod, and must not be two short` };
  // A pod that is not Ready serves nobody, so its eviction takes nothing away.
  if (isDown || members.every((each) => each.uid === pod.uid || isSettled(each, now))) return undefined;
  return { cause: `another pod of the ${controller} is not Ready, and it must not be two short` };
}

/** Whether the evicted pod is gone and its controller is whole again. `wanted` is what that controller wants now. */
export function isOver(turn: Turn, members: Pod[], wanted: number | undefined, now: number): boolean {
  if (members.some(({ uid }) => uid === turn.uid)) return false;
  if (!turn.owner) return now >= turn.at + SETTLE_MS;
  const settled = members.filter((each) => isSettled(each, now));
  if (wanted !== undefined) return settled.length >= wanted;
  return members.length === 0 ? now >= turn.at + VANISHED_MS : settled.some((each) => isNewer(each, turn));
}

function hasSuccessor(turn: Turn, members: Pod[]): boolean {
  return !members.some(({ uid }) => uid === turn.uid) && members.some((each) => isNewer(each, turn) && each.hasStarted);
}

/** A creation time is rounded down to a second, and is by the API server's clock. */
function isNewer({ createdAt }: Pod, { at }: Turn): boolean {
  return createdAt >= at - SETTLE_MS / 2;
}

function isSettled({ readySince = Infinity }: Pod, now: number): boolean {
  return readySince + SETTLE_MS <= now;
}
