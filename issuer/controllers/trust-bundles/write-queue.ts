/**
 * Paces the writes of objects that others can refuse, slow down or undo. No write waits for another's answer, and an
 * object whose writes keep failing costs a few calls a minute.
 */

import { hasStatus } from '../../../kube/cluster.ts';
import { backoffMs } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import type { Runtime } from '../../runtime/runtime.ts';

export interface Write {
  /** Changes whenever other content is wanted. */
  version: string;
  /** Whether the object does not exist yet. */
  isNew?: boolean;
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
  /** Whether the cache has shown the content since the last write. */
  isSettled: boolean;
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
  /** The writes that wait, in the order in which they start. So a new namespace does not wait for a whole rollout. */
  readonly #lanes = {
    first: new Map<string, Write>(),
    later: new Map<string, Write>(),
    repeat: new Map<string, Write>(),
  };
  /** When the progress of an object may change by itself. */
  readonly #reviewAt = new Map<string, number>();

  /** `changed` is called when a write has ended. */
  constructor(runtime: Runtime, changed: () => void) {
    this.#runtime = runtime;
    this.#changed = changed;
  }

  /** Takes the write that is now wanted for one object, or undefined if none is. `start` sends those that are due. */
  review(key: string, write: Write | undefined): Progress {
    const now = this.#runtime.clock.now();
    const last = this.#attempts.get(key);
    for (const lane of Object.values(this.#lanes)) lane.delete(key);
    if (!write) {
      if (last && now - last.startedAt >= FORGET_MS) this.#attempts.delete(key);
      this.#schedule(key, now, last && last.startedAt + FORGET_MS);
      return { isPending: false };
    }
    const progress = this.#progressOf(key, write, now);
    this.#schedule(key, now, last?.notBefore, (last?.failingSince ?? -Infinity) + WRITE_TIMEOUT_MS);
    return progress;
  }

  /** The objects that need another `review`, although nothing else has changed. */
  due(): string[] {
    const now = this.#runtime.clock.now();
    return [...this.#reviewAt].flatMap(([key, time]) => (time <= now ? key : []));
  }

  /** When the next object is due, or a slow write gives up its place. */
  get requeueAt(): number {
    const isWaiting = Object.values(this.#lanes).some(({ size }) => size > 0);
    const latest = isWaiting ? this.#runtime.clock.now() + SLOW_MS : Infinity;
    return [...this.#reviewAt.values()].reduce((least, time) => Math.min(least, time), latest);
  }

  /** A change to such an object needs no `review` before it is due, however often it happens. */
  isPaused(key: string): boolean {
    const { startedAt = 0, notBefore = 0 } = this.#attempts.get(key) ?? {};
    const now = this.#runtime.clock.now();
    return this.#open.has(key) || (startedAt <= now && now < notBefore);
  }

  start(): void {
    const { clock, signal } = this.#runtime;
    const now = clock.now();
    let quick = [...this.#open.values()].filter(({ startedAt }) => now - startedAt < SLOW_MS).length;
    for (const lane of Object.values(this.#lanes)) {
      const maxOpen = lane === this.#lanes.repeat ? MAX_OPEN_FOR_REPEATS : MAX_OPEN;
      for (const [key, write] of lane) {
        if (signal.aborted || quick >= WRITES_AT_ONCE || this.#open.size >= maxOpen) return;
        quick++;
        lane.delete(key);
        void this.#send(key, write, now);
      }
    }
  }

  #progressOf(key: string, write: Write, now: number): Progress {
    const last = this.#attempts.get(key);
    const isSame = last?.version === write.version;
    const isWritten = isSame && last.isWritten;
    if (last?.isSettled && now - last.startedAt > FORGET_MS) last.count = 0;
    if (!this.#open.has(key) && !(isSame && this.isPaused(key))) {
      if (write.isInPlace(isWritten)) {
        if (last) Object.assign(last, { isSettled: true, failingSince: undefined, error: undefined });
        return { isPending: false };
      }
      const isRepeat = last && (last.failingSince !== undefined || (isSame && last.count > 1));
      this.#lanes[isRepeat ? 'repeat' : write.isNew ? 'first' : 'later'].set(key, write);
    }
    if (now - (last?.failingSince ?? now) >= WRITE_TIMEOUT_MS)
      return { isPending: false, problem: last?.error ?? 'the API server has not answered' };
    if (isWritten && last.count >= FIGHT_WRITES) return { isPending: false, problem: 'something undoes each write' };
    return { isPending: !isWritten };
  }

  #schedule(key: string, now: number, ...times: (number | undefined)[]): void {
    const next = Math.min(...times.map((time = now) => (time > now ? time : Infinity)));
    if (next < Infinity) this.#reviewAt.set(key, next);
    else this.#reviewAt.delete(key);
  }

  async #send(key: string, { version, send }: Write, now: number): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const last = this.#attempts.get(key);
    const failingSince = last?.failingSince ?? now;
    const attempts: Attempts = {
      ...last,
      ...(last?.version === version ? last : { version, count: 0, isWritten: false }),
      isSettled: false,
      startedAt: now,
      notBefore: 0,
      failingSince,
    };
    attempts.count++;
    this.#attempts.set(key, attempts);
    this.#open.set(key, attempts);
    this.#reviewAt.set(key, failingSince + WRITE_TIMEOUT_MS);
    try {
      await send();
      Object.assign(attempts, { isWritten: true, failingSince: undefined, error: undefined });
    } catch (thrown) {
      // The answer can quote an object of any size.
      const error = messageOf(thrown).slice(0, 200);
      // A conflict is routine: another replica was quicker.
      if (error !== attempts.error && !signal.aborted && !hasStatus(thrown, 409))
        log.warn({ object: key, error }, 'write failed, and will be retried');
      attempts.error = error;
    }
    attempts.notBefore = clock.now() + backoffMs(attempts.count, 400, MAX_PAUSE_MS);
    this.#open.delete(key);
    this.#reviewAt.set(key, -Infinity);
    this.start();
    this.#changed();
  }
}
