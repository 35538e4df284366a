/**
 * Decides the next step of a managed CA, as a pure function. The next root is published at half-life. It never signs
 * before it has been published for as long as the longest leaf lives, so whoever holds a valid leaf has received it.
 * Most programs read their roots only once, so it then waits for the last safe moment, or, on demand, until no pod is behind.
 */

import type { Ca, Generation } from './stored-format.ts';
import { withSchedule } from './stored-format.ts';
import type { Rules } from './times.ts';
import { dueAt, halfLife, lastSafeMoment, longestLeafMs, retiresAt, signerOf } from './times.ts';

export interface Step {
  ca: Ca;
  /** A root is to be added. */
  add?: NewRoot;
}

export interface NewRoot {
  signsAtOnce: boolean;
  lifetimeMs: number;
  onDemand?: boolean;
}

/** What should be stored now, or undefined if that is what `ca` holds. */
export function nextStep(ca: Ca, rules: Rules, now: number): Step | undefined {
  const kept = { ...withoutExpired(ca, rules, now), rotateRequest: rules.rotateRequest ?? ca.rotateRequest };
  const signer = signerOf(kept, now);
  const newest = kept.generations.at(-1);
  if (!signer || !newest) {
    const longestLeafMs = Math.min(rules.maxLeafMs, rules.lifetimeMs / 4);
    return { ca: { ...kept, longestLeafMs }, add: { signsAtOnce: true, lifetimeMs: rules.lifetimeMs } };
  }
  // Leaves issued before a lifetime was lowered are still valid, so the stored figure falls only when a root is published.
  const allowed = Math.max(longestLeafMs(signer, rules), longestLeafMs(newest, rules));
  const wait = Math.max(kept.longestLeafMs, allowed);
  const current = { ...kept, longestLeafMs: wait };

  // The previous root is gone or about to expire, so there is nothing left to wait for.
  if (signer.signsFrom === undefined || signer.signsFrom > now) {
    const started = withSchedule(signer, { signsFrom: now });
    return { ca: { ...current, generations: kept.generations.map((each) => (each === signer ? started : each)) } };
  }

  const requested = kept.rotateRequest !== ca.rotateRequest;
  const place = kept.generations.indexOf(signer);
  const generations = kept.generations.map((each, index) =>
    index <= place
      ? each
      : schedule(each, { signer, older: kept.generations.slice(0, index), wait, requested }, rules, now),
  );
  if (generations.some((each, index) => each !== kept.generations[index])) {
    const wasPublished = newest.signsFrom === undefined && generations.at(-1)?.signsFrom !== undefined;
    return { ca: { ...kept, generations, longestLeafMs: wasPublished ? allowed : wait } };
  }

  // A root that pods hold up past its own half-life gets a successor too, or that one would have no time to wait.
  const mayBeFollowed = newest === signer || now >= (newest.earliestSwitch ?? Infinity);
  const onDemand = requested && newest === signer;
  if (onDemand || (mayBeFollowed && now >= halfLife(newest, rules))) {
    // However long the leaves make it wait, it has three quarters of a lifetime left when they have expired.
    const lifetimeMs = Math.max(rules.lifetimeMs, wait + rules.lifetimeMs * 0.75);
    return { ca: current, add: { signsAtOnce: false, lifetimeMs, onDemand } };
  }
  const changed = requested || wait > ca.longestLeafMs || kept.generations.length < ca.generations.length;
  return changed ? { ca: current } : undefined;
}

interface Situation {
  signer: Generation;
  /** The roots that were made before the one in question. */
  older: Generation[];
  /** How long the longest leaf lives. */
  wait: number;
  /** An admin has just asked for a rotation. */
  requested: boolean;
}

/** Decides when a root that does not sign yet starts to. */
function schedule(
  next: Generation,
  { signer, older, wait, requested }: Situation,
  rules: Rules,
  now: number,
): Generation {
  // A root that release 0.1.0 stored has no `onDemand`, and was promised the earliest switch, as a rotation on demand is.
  const onDemand = requested || (next.stored.onDemand ?? true);
  if (next.signsFrom === undefined && !rules.isPublished(next)) return withSchedule(next, { onDemand });

  const earliestSwitch =
    next.earliestSwitch ?? next.signsFrom ?? Math.min(now + wait, Math.max(...older.map(retiresAt)));
  const waiting = withSchedule(next, { earliestSwitch, onDemand });
  const isReleased =
    rules.waitsForNoPod ||
    next.id === rules.forced ||
    (now >= dueAt(waiting, signer, rules) && rules.isTrustedByAll(next));
  const start = isReleased ? now : Math.max(...older.map((each) => lastSafeMoment(each, rules)));
  // A stored time only moves earlier, so that a replica with a slow clock cannot undo another's switch.
  const stored = next.earliestSwitch === undefined ? Infinity : (next.signsFrom ?? Infinity);
  return withSchedule(next, { signsFrom: Math.min(Math.max(start, earliestSwitch), stored), earliestSwitch, onDemand });
}

/** The CA without its expired and distrusted roots. */
export function withoutExpired(ca: Ca, { distrusted }: Rules, now: number): Ca {
  const dropped = ca.generations.filter(({ id }) => distrusted.includes(id));
  // A root that replaces a waiting one must wait for the same leaves to expire.
  const waits = dropped.map(({ earliestSwitch, signsFrom = now }) => (earliestSwitch ?? signsFrom) - now);
  return {
    ...ca,
    generations: ca.generations.filter((each) => now < each.notAfter && !dropped.includes(each)),
    longestLeafMs: Math.max(ca.longestLeafMs, ...waits),
    dropped: [...ca.dropped, ...dropped.map(({ id }) => id)],
  };
}
