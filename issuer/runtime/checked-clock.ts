import type { Cluster } from '../../kube/cluster.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { formatDuration } from '../../shared/values/duration.ts';

/** As much as certificates are backdated, and as the API server allows for tokens. */
const TOLERANCE_MS = 60_000;
/** An HTTP `Date` is rounded down to a second. */
const RESOLUTION_MS = 1000;

/**
 * The replica's clock, compared with the API server's. Each comparison is carried forward by the running time, so a
 * jump between two of them shows at the next reading.
 *
 * While the two disagree, `now` goes on from the last time on which they agreed. So no wrong time gets into a cache, or
 * into a decision that is carried out after the clock has come back.
 */
export class CheckedClock implements Clock {
  readonly #local: Clock;
  /** The range of the API server's time, less the running time. */
  #server: { min: number; max: number } | undefined;
  /** The last wall-clock time that was within the tolerance, less the running time. */
  #agreed: number | undefined;

  constructor(local: Clock) {
    this.#local = local;
  }

  now(): number {
    const [wall, elapsed] = [this.#local.now(), this.#local.elapsed()];
    if (!this.#server) return wall;
    if (this.#skewOf(wall - elapsed) !== 0) return Math.floor(elapsed + (this.#agreed ?? this.#server.min));
    this.#agreed = wall - elapsed;
    return wall;
  }

  elapsed(): number {
    return this.#local.elapsed();
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return this.#local.sleep(ms, signal);
  }

  /** False until the first comparison. */
  get isRight(): boolean {
    return this.#server !== undefined && this.#skew() === 0;
  }

  /** Set while the clock is known to be off. */
  get problem(): string | undefined {
    const skew = this.#skew();
    if (skew === 0) return undefined;
    const amount = formatDuration(Math.round(Math.abs(skew) / 60_000) * 60);
    return `its clock is ${amount} ${skew > 0 ? 'ahead of' : 'behind'} the API server's, so it signs and stores nothing: correct the time of its node, or of the control plane`;
  }

  /** Throws a Refusal unless the clock is right. */
  check(): void {
    if (this.isRight) return;
    const cause = this.problem ?? "it has not compared its clock with the API server's yet";
    throw new Refusal('Unavailable', `this issuer is out of service: ${cause}`);
  }

  async compareWith(cluster: Cluster): Promise<void> {
    const askedAt = this.elapsed();
    const time = (await cluster.time()) ?? this.#local.now();
    this.#server = { min: time - this.elapsed(), max: time + RESOLUTION_MS - askedAt };
  }

  #skew(): number {
    return this.#skewOf(this.#local.now() - this.elapsed());
  }

  /** How far a clock is ahead of the API server's, or 0 within the tolerance. */
  #skewOf(offset: number): number {
    const { min, max } = this.#server ?? { min: offset, max: offset };
    const skew = offset - Math.min(Math.max(offset, min), max);
    return Math.abs(skew) > TOLERANCE_MS ? skew : 0;
  }
}
