/** Every rule about when the sidecar acts. Times are wall-clock milliseconds. */

import { MAX_REPORT_DELAY_MS } from '../../shared/contract/protocol.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { backoffMs } from '../../shared/process/clock.ts';
import { TokenBucket } from '../../shared/process/token-bucket.ts';
import { tellsApp } from '../app/reload/table.ts';
import { DEFAULT_TIMEOUTS, type Timeouts } from '../client/timeouts.ts';
import { expiryOf, type KeyPair, type Material } from './material.ts';

export type Validity = Pick<KeyPair, 'receivedAt' | 'notAfter'>;

const HEDGE_MS = 700;

/** Counts from receipt and not from `notBefore`: a backdated certificate would otherwise be due at once. */
export function renewalTime(receivedAt: number, notAfter: number): number {
  return receivedAt + Math.max((notAfter - receivedAt) * (2 / 3 - Math.random() / 10), 1000);
}

/** From the moment that the pod is first Ready to the rehearsal. It is spread, so that replicas do not reload at once. */
export function rehearsalDelayMs(pair: KeyPair | undefined): number {
  return Math.min(55_000 + Math.random() * 10_000, lifetimeOf(pair) / 5);
}

export function nextRenewal(material: Material | undefined): number {
  return Math.min(...(material?.pairs ?? []).map(({ renewAt }) => renewAt ?? Infinity));
}

/** Once one pair is due, those near their time go with it, so that a thousand hosts make one swap. */
export function isPastHalfLife({ receivedAt, notAfter }: KeyPair, now: number): boolean {
  return now >= (receivedAt + notAfter) / 2;
}

/**
 * How long an app may take to pick up a new certificate before it counts as stale. An app that nobody tells may poll its
 * files, so it gets longer, unless the pod has asked for a check.
 */
export function reloadGraceMs(pair: Validity | undefined, config: CredentialConfig): number {
  if (config.verifyGraceSeconds) return config.verifyGraceSeconds * 1000;
  const isPrompt = tellsApp(config.reload) || (config.verifyPorts && !config.arePortsInferred);
  return Math.min(Math.max(lifetimeOf(pair) / 10, 2000), isPrompt ? 10_000 : 60_000);
}

/**
 * How long the issuer may hold back a report that is about to change. `reloadMs` is the time that it takes to tell the
 * app. The renewal must not look overdue meanwhile.
 */
export function reportDelayMs(pair: Validity | undefined, config: CredentialConfig, reloadMs = 0): number {
  return Math.min(reloadMs + reloadGraceMs(pair, config) + 1000, lifetimeOf(pair) / 20, MAX_REPORT_DELAY_MS);
}

/** The pause between handshakes on a port that has not shown the current certificate. */
export function portCheckPauseMs(attempts: number, pair: KeyPair): number {
  return backoffMs(attempts, 500, Math.min(Math.max(lifetimeOf(pair) / 20, 1000), 30_000));
}

export function lifetimeOf(pair: Validity | undefined): number {
  return pair ? pair.notAfter - pair.receivedAt : Infinity;
}

/** For a server that counts each handshake as a failed login. */
export function countedCheckPauseMs(attempts: number, graceMs: number): number {
  return Math.min(Math.max(graceMs, 5000) * 2 ** (attempts - 1), 600_000);
}

/** Each check that the app rejects is a failed handshake in its log, so the pauses grow to ten minutes. */
export function trustCheckPauseMs(attempts: number, { receivedAt, notAfter }: KeyPair): number {
  return backoffMs(attempts, 500, Math.min(Math.max((notAfter - receivedAt) / 10, 2000), 600_000));
}

/** Each is negative once its moment has passed. */
export interface TimeLeft {
  untilRenewalMs: number;
  untilExpiryMs: number;
}

/** The pause before calling the issuer again. `left` is undefined while the app waits for its files. */
export function retryDelayMs(failures: number, left: TimeLeft | undefined, retryAfterMs = 0): number {
  if (!left) return Math.max(backoffMs(failures, 250, 8000), retryAfterMs);
  // A pod whose renewal is far off waits a random time, so that a lost replica's pods do not all reconnect at once.
  const spread = Math.random() * Math.min(left.untilRenewalMs, 10_000);
  // Each try may reach a replica that works, so the pauses shrink as the expiry nears, and grow again after it.
  const longestMs = Math.max(Math.abs(left.untilExpiryMs) / 8, 250);
  return Math.min(Math.max(backoffMs(failures, 500, 15_000), spread, retryAfterMs), longestMs);
}

/** The calls that have failed in a row. */
export interface Failures {
  count: number;
  /** One of them ended because its replica fell silent. */
  silence: boolean;
}

/** The pods of a hung replica notice it at different moments, so they need little further spread. */
export function leaveDelayMs(untilRenewalMs: number): number {
  return Math.random() * Math.min(Math.max(untilRenewalMs, 0), 2000);
}

/** Leaves time for another replica to do the next renewal before the certificate expires. */
export function timeoutsFor(held: Material | undefined, now: number, failures: Failures): Timeouts {
  const marginMs = held ? expiryOf(held) - Math.max(now, nextRenewal(held)) : 0;
  // Without a valid certificate, or with one that is never renewed, there is no expiry to beat.
  const isUrgent = marginMs > 0 && marginMs < 4 * DEFAULT_TIMEOUTS.silenceMs;
  if (isUrgent) {
    // It doubles, so that a replica that is only slow gets to answer in the end.
    const silenceMs = Math.min(Math.max(marginMs / 4, 800) * 2 ** failures.count, DEFAULT_TIMEOUTS.silenceMs);
    return { silenceMs, hedgeMs: Math.min(Math.max(marginMs / 30, 100), HEDGE_MS) };
  }
  // Slow handshakes can also mean overload, as when the pods of a killed replica arrive. More of them would add to it.
  const hedges = failures.count <= (failures.silence || !held ? 3 : 0);
  return { ...DEFAULT_TIMEOUTS, hedgeMs: hedges ? HEDGE_MS : undefined };
}

/** Paces certificates that are not due, such as those for a label that flaps, or on request. */
export function earlyIssueBudget(): TokenBucket {
  return new TokenBucket(5, 0.1);
}

export function pollBudget(): TokenBucket {
  return new TokenBucket(15, 1);
}
