/** The times in a root's life. */

import { LIMITS } from '../../../shared/contract/names.ts';
import type { Ca, Generation } from './stored-format.ts';

export interface Rules {
  lifetimeMs: number;
  /** The longest leaf that policy allows. */
  maxLeafMs: number;
  rotateRequest?: string;
  /** Root IDs. */
  distrusted: string[];
  /** The ID of a next root that waits for no pod. */
  forced?: string;
  /** For podtls's own TLS, whose clients all reread their roots. */
  waitsForNoPod?: boolean;
  isPublished(generation: Generation): boolean;
  /** Whether every running pod is known to trust this root. */
  isTrustedByAll(generation: Generation): boolean;
}

type Lifetimes = Pick<Rules, 'lifetimeMs' | 'maxLeafMs'>;

/** The share of a root's life by which the last safe moment precedes the first leaf that would be cut short. */
const MARGIN = 0.01;

export function signerOf({ generations }: Ca, now: number): Generation | undefined {
  const fit = generations.filter((generation) => now < retiresAt(generation));
  return fit.findLast(({ signsFrom }) => signsFrom !== undefined && signsFrom <= now) ?? fit[0];
}

export function longestLeafMs(signer: Generation, rules: Lifetimes): number {
  return Math.min(rules.maxLeafMs, lifeOf(signer, rules) / 4);
}

export function halfLife(generation: Generation, rules: Lifetimes): number {
  return generation.createdAt + lifeOf(generation, rules) / 2;
}

/** Until then, a leaf of the longest lifetime fits under this root. */
export function lastSafeMoment(
  generation: Generation,
  rules: Lifetimes,
  life = generation.notAfter - generation.createdAt,
): number {
  return Math.floor(generation.createdAt + life * (1 - MARGIN) - longestLeafMs(generation, rules));
}

/**
 * When a published root takes over if no pod is behind. On schedule that is the signer's last safe moment, which comes
 * sooner if the class's CA lifetime has been lowered.
 */
export function dueAt({ earliestSwitch = Infinity, stored }: Generation, signer: Generation, rules: Lifetimes): number {
  return stored.onDemand
    ? earliestSwitch
    : Math.max(earliestSwitch, lastSafeMoment(signer, rules, lifeOf(signer, rules)));
}

export function lastOldLeafExpiry(ca: Ca, successor: Generation): number {
  return (successor.signsFrom ?? 0) + ca.longestLeafMs;
}

/** The time from which the root's leaves would be too short-lived to use. */
export function retiresAt({ notAfter }: Generation): number {
  return notAfter - (LIMITS.minLifetimeSeconds * 1000) / 2;
}

/** The next time at which the CA's next step or its status may change by itself. */
export function nextDeadline(ca: Ca, rules: Rules, now: number): number {
  const signer = signerOf(ca, now);
  const times = ca.generations.flatMap((each) => [
    each.signsFrom ?? 0,
    each.earliestSwitch ?? 0,
    signer ? dueAt(each, signer, rules) : 0,
    lastOldLeafExpiry(ca, each),
    halfLife(each, rules),
    retiresAt(each),
    each.notAfter,
  ]);
  return Math.min(...times.filter((time) => time > now));
}

/** Shortening a class's CA lifetime takes effect on the present root too. */
function lifeOf({ createdAt, notAfter }: Generation, { lifetimeMs }: Lifetimes): number {
  return Math.min(notAfter - createdAt, lifetimeMs);
}
