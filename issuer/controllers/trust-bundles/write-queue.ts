/**
 * Paces the writes of objects that others can refuse, slow down or undo. No write waits for another's answer, and an
 * object whose writes keep failing costs a few calls a minute.
 */

import { backoffMs } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import type { Runtime } from '../../runtime/runtime.ts';

export interface Write {
  /** Changes whenever other content is wanted. */
  version: string;
  /** Whether the cache shows that content. `isWritten` tells whether a write of it has succeeded. */
  isInPlace(isWritten: boolean): boolean;
  send(): Promise<void>;
}

export interface Progress {
  /** Whether there is still reason to wait for this version. */
  isPending: boolean;
  /** Why podtls has stopped waiting for this write. The write is still retried. */
  problem?: string;
}

interface Attempts {
  version: string;
  /** Counts only the writes of this version. */
  count: number;
  isWritten: boolean;
  startedAt: number;
  notBefore: number;
  /** When the first write began that has not been followed by a success. */
  failingSince?: number;
  error?: string;
}

const WRITE_TIMEOUT_MS = 5000;
const MAX_PAUSE_MS = 15_000;
/** An object that is left alone for this long starts afresh. */
const FORGET_MS = 60_000;
/** A single overwritten object may be an accident. This many writes mean that another controller undoes each one. */
const FIGHT_WRITES = 5;
/** A write that takes longer gives its place to the next, up to `MAX_OPEN` in all. */
const SLOW_MS = 500;
const WRITES_AT_ONCE = 8;
const MAX_OPEN = 20;
/** Repeated writes start only while fewer are open, so they leave room for first ones. */
const MAX_OPEN_FOR_REPEATS = 4;

export class WriteQueue {
  readonly #runtime: Runtime;
  readonly #changed: () => void;
  readonly #attempts = new Map<string, Attempts>();
  readonly #open = new Map<string, Attempts>();
  #waiting: [key: string, write: Write][] = [];

  /** `changed` is called when a write has ended. */
  constructor(runtime: Runtime, changed: () => void) {
    this.#runtime = runtime;
    this.#changed = changed;
  }

  /** Takes every wanted write, by key, and starts the writes that are due. */
  update(writes: Map<string, Write>): Map<string, Progress> {
    const now = this.#runtime.clock.now();
    for (const [key, { startedAt }] of this.#attempts)
      if (!writes.has(key) && now - startedAt > FORGET_MS) this.#attempts.delete(key);
    this.#waiting = [];
    const progress = new Map([...writes].map(([key, write]) => [key, this.#review(key, write, now)]));
    const lastTry = ([key]: [string, Write]): number => this.#attempts.get(key)?.startedAt ?? 0;
    this.#waiting.sort((a, b) => lastTry(a) - lastTry(b));
    this.#startWaiting();
    return progress;
  }

  /** When `update` should be called again, if nothing changes. */
  get requeueAt(): number {
    const now = this.#runtime.clock.now();
    const times = [...this.#attempts.values()].flatMap(({ notBefore, failingSince = -Infinity }) => [
      notBefore,
      failingSince + WRITE_TIMEOUT_MS,
    ]);
    const next = times.reduce((least, time) => (time > now && time < least ? time : least), Infinity);
    return this.#waiting.length > 0 ? Math.min(next, now + SLOW_MS) : next;
  }

  /** A change to such an object needs no `update` before `requeueAt`, however often it happens. */
  isPaused(key: string): boolean {
    const { startedAt = 0, notBefore = 0 } = this.#attempts.get(key) ?? {};
    const now = this.#runtime.clock.now();
    return this.#open.has(key) || (startedAt <= now && now < notBefore);
  }

  #review(key: string, write: Write, now: number): Progress {
    const last = this.#attempts.get(key);
    const isSame = last?.version === write.version;
    const isWritten = isSame && last.isWritten;
    if (!this.#open.has(key) && !(isSame && this.isPaused(key))) {
      if (write.isInPlace(isWritten)) {
        if (last) Object.assign(last, { failingSince: undefined, error: undefined });
        if (last && now - last.startedAt > FORGET_MS) last.count = 0;
        return { isPending: false };
      }
      this.#waiting.push([key, write]);
    }
    if (now - (last?.failingSince ?? now) >= WRITE_TIMEOUT_MS)
      return { isPending: false, problem: last?.error ?? 'the API server has not answered' };
    if (isWritten && last.count >= FIGHT_WRITES) return { isPending: false, problem: 'something undoes each write' };
    return { isPending: !isWritten };
  }

  #startWaiting(): void {
    const { clock, signal } = this.#runtime;
    const now = clock.now();
    let quick = [...this.#open.values()].filter(({ startedAt }) => now - startedAt < SLOW_MS).length;
    this.#waiting = this.#waiting.filter(([key, write]) => {
      if (signal.aborted || quick >= WRITES_AT_ONCE) return true;
      const last = this.#attempts.get(key);
      const isRepeat = last && (last.failingSince !== undefined || (last.version === write.version && last.count > 1));
      if (this.#open.size >= (isRepeat ? MAX_OPEN_FOR_REPEATS : MAX_OPEN)) return true;
      quick++;
      void this.#send(key, write, now);
      return false;
    });
  }

  async #send(key: string, { version, send }: Write, now: number): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const last = this.#attempts.get(key);
    const attempts: Attempts = {
      ...last,
      ...(last?.version === version ? last : { version, count: 0, isWritten: false }),
      startedAt: now,
      notBefore: 0,
      failingSince: last?.failingSince ?? now,
    };
    attempts.count++;
    this.#attempts.set(key, attempts);
    this.#open.set(key, attempts);
    try {
      await send();
      Object.assign(attempts, { isWritten: true, failingSince: undefined, error: undefined });
    } catch (thrown) {
      // The answer can quote an object of any size.
      const error = messageOf(thrown).slice(0, 200);
      if (error !== attempts.error && !signal.aborted)
        log.warn({ object: key, error }, 'write failed, and will be retried');
      attempts.error = error;
    }
    attempts.notBefore = clock.now() + backoffMs(attempts.count, 400, MAX_PAUSE_MS);
    this.#open.delete(key);
    this.#startWaiting();
    this.#changed();
  }
}
