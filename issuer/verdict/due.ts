/** Which of a namespace's planned replacements are due, in what order, and when a wait is a problem. Pure functions. */
import type { Pod } from '../cache/objects.ts';
import type { Replacement } from './certificate.ts';
import { SETTLE_MS } from './members.ts';
import { lateAt, lifeOf } from './times.ts';
import type { Wait } from './turns.ts';

/** A pod that is to be replaced, for one cause or several. */
export interface Plan {
  pod: Pod;
  replacements: Replacement[];
  groups: string[];
}

export interface DueEviction {
  pod: Pod;
  replacement: Replacement;
  groups: string[];
  dueAt: number;
}

/** A wait for another pod is routine until it has lasted for the certificate's life, within these bounds. */
const ROUTINE_WAIT_MS = { least: 60_000, most: 600_000 };

/**
 * First come the pods that serve nobody, then those that have least time left. A pod is listed once, unless each of its
 * due replacements still has ports to try.
 */
export function dueEvictions(plans: Plan[], now: number): DueEviction[] {
  const sizes = new Map<string, number>();
  for (const group of plans.flatMap(({ groups }) => groups)) sizes.set(group, (sizes.get(group) ?? 0) + 1);
  const due = plans.flatMap(({ pod, replacements, groups }) => {
    const pods = Math.max(...groups.map((group) => sizes.get(group) ?? 1));
    const started = replacements
      .map((replacement) => ({ pod, replacement, groups, dueAt: startAt(pod, replacement, pods) }))
      .filter(({ dueAt }) => dueAt <= now);
    return started.find(({ replacement }) => !replacement.tryPorts) ?? started;
  });
  const isReady = ({ pod }: DueEviction): number => Number(pod.readySince !== undefined);
  const expiry = ({ replacement }: DueEviction): number => replacement.held?.notAfter ?? Number.MAX_SAFE_INTEGER;
  return due.sort((a, b) => isReady(a) - isReady(b) || expiry(a) - expiry(b) || (a.pod.name < b.pod.name ? 1 : -1));
}

/** Early enough for each of `pods` pods to have its turn before the last one is late. */
export function startAt(pod: Pod, { earliestAt, latestAt, held }: Replacement, pods: number): number {
  if (!held) return latestAt;
  const startMs = (pod.readySince ?? 0) - pod.createdAt;
  const turnMs = Math.min(Math.max(2 * startMs, 10_000), 600_000) + SETTLE_MS;
  const forAll = lateAt(held) - lifeOf(held) / 20 - (pods - 1) * turnMs;
  return Math.max(earliestAt, Math.min(latestAt, forAll));
}

/** A routine wait leaves the pod healthy. Every replica gives the same answer, since it rests on stored times alone. */
export function isRoutine({ replacement: { held }, dueAt }: DueEviction, wait: Wait, now: number): boolean {
  const { least, most } = ROUTINE_WAIT_MS;
  if (!held) return now - (wait.since ?? now) <= most;
  const waitedMs = now - (wait.since ?? Math.max(dueAt, wait.progressAt ?? 0));
  return now < lateAt(held) && waitedMs <= Math.min(Math.max(lifeOf(held), least), most);
}
