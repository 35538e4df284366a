/** Allows `burst` actions at once, and `perSecond` in the long run. */
export class TokenBucket {
  readonly #burst: number;
  readonly #perSecond: number;
  #tokens: number;
  #countedAt = 0;

  constructor(burst: number, perSecond: number) {
    this.#burst = burst;
    this.#perSecond = perSecond;
    this.#tokens = burst;
  }

  /** Takes `cost` tokens and returns 0, or takes none and returns the milliseconds until there are enough. */
  take(now: number, cost = 1): number {
    const earned = (Math.max(now - this.#countedAt, 0) * this.#perSecond) / 1000;
    this.#tokens = Math.min(this.#tokens + earned, this.#burst);
    this.#countedAt = now;
    if (this.#tokens < cost) return Math.ceil(((cost - this.#tokens) * 1000) / this.#perSecond);
    this.#tokens -= cost;
    return 0;
  }
}
