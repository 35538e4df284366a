import { isOutage } from '../../kube/cluster.ts';
import { childController } from '../../shared/process/abort.ts';
import { backoffMs } from '../../shared/process/clock.ts';
import { messageOf } from '../../shared/values/errors.ts';
import type { Runtime } from '../runtime/runtime.ts';

/** One reconciliation. It may return the time at which it should run again. */
type Pass = () => Promise<number | undefined>;

const RESYNC_MS = 30_000;
const REPORT_AFTER_FAILURES = 4;
/** Debounces a burst of changes into one pass. */
const DEBOUNCE_MS = 20;

/** Reconciles when woken, at the time that the last pass returned, after a failure, and at every resync. */
export class ReconcileLoop {
  readonly #name: string;
  readonly #pass: Pass;
  readonly #debounceMs: number;
  #woken = new AbortController();

  constructor(name: string, pass: Pass, debounceMs = DEBOUNCE_MS) {
    this.#name = name;
    this.#pass = pass;
    this.#debounceMs = debounceMs;
  }

  wake(): void {
    // Without a reason Node would make an error with a stack trace, and one change wakes the loop of every class.
    this.#woken.abort('woken');
  }

  async run({
    clock,
    log,
    replicaProblems,
    signal,
  }: Pick<Runtime, 'clock' | 'log' | 'replicaProblems' | 'signal'>): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      this.#woken = childController(signal);
      let pause: number;
      try {
        pause = Math.min(((await this.#pass()) ?? Infinity) - clock.now(), RESYNC_MS);
        failures = 0;
        replicaProblems.set('ReconcileFailing', this.#name, undefined);
      } catch (error) {
        if (signal.aborted) return;
        const stack = isOutage(error) ? undefined : (error as Error).stack;
        log.warn({ task: this.#name, error: messageOf(error), stack }, 'reconciliation failed, and will be retried');
        if (++failures >= REPORT_AFTER_FAILURES)
          replicaProblems.set(
            'ReconcileFailing',
            this.#name,
            `the task "${this.#name}" keeps failing: ${messageOf(error)}`,
          );
        pause = backoffMs(failures, 250, 8000);
      }
      await clock.sleep(pause, this.#woken.signal);
      this.wake();
      await clock.sleep(Math.max(this.#debounceMs, failures > 0 ? 10 * DEBOUNCE_MS : 0), signal);
    }
  }
}
