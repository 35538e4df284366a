/** A failure of connections, as the pod's condition shows it. Each change is a write to the pod, so it must not flap. */
import type { Clock } from '../../shared/process/clock.ts';

const FIRST_QUIET_MS = 5000;
const MAX_QUIET_MS = 600_000;

export class LastingProblem {
  readonly #clock: Clock;
  #message: string | undefined;
  #failedAt = 0;
  #hasWorkedSince = false;
  /** How long nothing must fail before the problem is over. It doubles each time that the problem comes back. */
  #quietMs = FIRST_QUIET_MS;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get message(): string | undefined {
    if (this.#hasWorkedSince && this.#clock.elapsed() - this.#failedAt >= this.#quietMs) this.#message = undefined;
    return this.#message;
  }

  /** The first message stands while the problem lasts. */
  failed(message: string): void {
    if (this.message === undefined) {
      const isRelapse = this.#failedAt > 0 && this.#clock.elapsed() - this.#failedAt < 2 * MAX_QUIET_MS;
      this.#quietMs = isRelapse ? Math.min(this.#quietMs * 2, MAX_QUIET_MS) : FIRST_QUIET_MS;
      this.#message = message;
    }
    this.#failedAt = this.#clock.elapsed();
    this.#hasWorkedSince = false;
  }

  worked(): void {
    this.#hasWorkedSince = true;
  }
}
