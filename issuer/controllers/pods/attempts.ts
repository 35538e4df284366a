/** Runs calls to the API server beside a reconcile loop: one at a time for each key, with a pause between them. */
import { Refusal } from '../../../shared/contract/refusal.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import type { Runtime } from '../../runtime/runtime.ts';

const AFTER_FAILURE_MS = 2000;
/** A key that has been free for this long is forgotten. */
const FORGET_MS = 600_000;

export class Attempts {
  readonly #runtime: Runtime;
  /** Infinity while an attempt is under way. */
  readonly #freeAt = new Map<string, number>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** When the key's pause ends or ended. It is 0 for a key that has had no attempt. */
  freeAt(key: string): number {
    return this.#freeAt.get(key) ?? 0;
  }

  isRunning(key: string): boolean {
    return this.freeAt(key) === Infinity;
  }

  isFree(key: string): boolean {
    return this.freeAt(key) <= this.#runtime.clock.now();
  }

  /** Starts `attempt` if the key is free. It returns the length of the pause before the next one. */
  start(key: string, attempt: () => Promise<number>): void {
    if (!this.isFree(key)) return;
    this.#freeAt.set(key, Infinity);
    void attempt()
      .catch((error) => this.#failed(error))
      .then((pauseMs) => this.#freeAt.set(key, this.#runtime.clock.now() + pauseMs));
  }

  dropOld(): void {
    const before = this.#runtime.clock.now() - FORGET_MS;
    for (const [key, time] of this.#freeAt) if (time < before) this.#freeAt.delete(key);
  }

  #failed(error: unknown): number {
    const { log, replicaProblems, signal } = this.#runtime;
    if (!signal.aborted && !(error instanceof Refusal)) {
      log.warn({ error: messageOf(error) }, 'an eviction failed, and will be retried');
      replicaProblems.set('ReconcileFailing', 'calls for evictions', `evictions fail: ${messageOf(error)}`);
    }
    return AFTER_FAILURE_MS;
  }
}
