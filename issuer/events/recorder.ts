/** Records Events on pods. Each distinct message is one Event, however many replicas and retries report it. */

import { RateLimiter } from '../budgets/rate-limiter.ts';
import { digest } from '../runtime/digest.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { EventContent } from './reasons.ts';
import { EventStates } from './states.ts';
import { EventWriter, type InvolvedObject } from './writer.ts';

/** The API server keeps an Event for an hour, so one that still applies is recorded again. */
const REPEAT_MS = 600_000;

export class EventRecorder {
  readonly writer: EventWriter;
  readonly #runtime: Runtime;
  readonly #states: EventStates;
  readonly #sentAt = new Map<string, number>();
  readonly #limiter: RateLimiter;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.writer = new EventWriter(runtime);
    this.#states = new EventStates(runtime, this.writer);
    this.#limiter = new RateLimiter(runtime.clock, { burst: 25, perSecond: 1 / 60 });
  }

  /** Never rejects. */
  async emit(pod: InvolvedObject, content: EventContent): Promise<void> {
    const id = `${content.reason} ${content.message}`;
    const key = digest(pod.uid + id);
    if (this.#sentAt.has(key) || !this.#limiter.allows(pod.uid)) return;
    this.#sentAt.set(key, this.#runtime.clock.now());
    if (!(await this.writer.create(pod, id, content))) this.#sentAt.delete(key);
  }

  /**
   * Keeps at most one Event in a slot of the object, which describes its present state. Undefined empties the slot.
   * Returns false if the state was neither written nor queued.
   */
  setState(object: InvolvedObject, slot: string, content: EventContent | undefined): Promise<boolean> {
    return this.#states.set(object, slot, content);
  }

  dropOld(): void {
    const before = this.#runtime.clock.now() - REPEAT_MS;
    for (const [key, sentAt] of this.#sentAt) if (sentAt < before) this.#sentAt.delete(key);
    this.#limiter.dropFull();
  }
}
