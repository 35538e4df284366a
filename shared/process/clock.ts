import { setTimeout } from 'node:timers/promises';

export interface Clock {
  /** Wall-clock time in milliseconds. It can jump. */
  now(): number;
  /** Running time in milliseconds, from an arbitrary start. Setting the wall clock does not change it. */
  elapsed(): number;
  /** Resolves after `ms` of running time, or as soon as `signal` aborts. It never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

/** A longer timeout overflows and fires at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  sleep: (ms, signal) => setTimeout(Math.min(Math.max(ms, 0), MAX_TIMEOUT_MS), undefined, { signal }).catch(() => {}),
};

/** The pause after `failures` failures in a row: it doubles up to `maxMs`, and its upper half is random. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  const ceiling = Math.min(firstMs * 2 ** (failures - 1), maxMs);
  return ceiling / 2 + (Math.random() * ceiling) / 2;
}

/** RFC 3339 in whole seconds, as Kubernetes writes times. */
export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+/, '');
}
