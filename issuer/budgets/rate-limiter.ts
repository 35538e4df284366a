import type { Clock } from '../../shared/process/clock.ts';
import { TokenBucket } from '../../shared/process/token-bucket.ts';

/** A token bucket for each pod. */
export class RateLimiter {
  readonly #clock: Clock;
  readonly #rate: { burst: number; perSecond: number };
  readonly #buckets = new Map<string, { bucket: TokenBucket; usedAt: number }>();

  constructor(clock: Clock, rate: { burst: number; perSecond: number }) {
    this.#clock = clock;
    this.#rate = rate;
  }

  allows(podUid: string): boolean {
    const usedAt = this.#clock.now();
    const bucket = this.#buckets.get(podUid)?.bucket ?? new TokenBucket(this.#rate.burst, this.#rate.perSecond);
    this.#buckets.set(podUid, { bucket, usedAt });
    return bucket.take(usedAt) === 0;
  }

  /** A bucket that has had time to refill equals a new bucket, so it need not be kept. */
  dropFull(): void {
    const before = this.#clock.now() - (this.#rate.burst / this.#rate.perSecond) * 1000;
    for (const [uid, { usedAt }] of this.#buckets) if (usedAt < before) this.#buckets.delete(uid);
  }
}
