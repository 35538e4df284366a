/** Records Events on pods. Each distinct message is one Event, however many replicas and retries report it. */

import { RateLimiter } from '../budgets/rate-limiter.ts';
import { digest } from '../runtime/digest.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { EventContent } from './reasons.ts';
import { EventWriter, type InvolvedObject } from './writer.ts';

/** The API server keeps an Event for an hour, so one that still applies is recorded again. */
const REPEAT_MS = 600_000;

export class EventRecorder {
  readonly writer: EventWriter;
  readonly #runtime: Runtime;
  /** The last write that was asked for in each slot. */
  readonly #slotWrites = new Map<string, Promise<boolean>>();
  readonly #sentAt = new Map<string, number>();
  readonly #limiter: RateLimiter;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.writer = new EventWriter(runtime);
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
   * Returns whether the state was written. The caller bounds how often a state changes.
   */
  async setState(object: InvolvedObject, slot: string, content: EventContent | undefined): Promise<boolean> {
    const key = `${object.uid} ${slot}`;
    const earlier = this.#slotWrites.get(key) ?? Promise.resolve();
    const write = earlier.then(() => this.writer.replace(object, slot, content));
    this.#slotWrites.set(key, write);
    const isWritten = await write;
    if (this.#slotWrites.get(key) === write) this.#slotWrites.delete(key);
    return isWritten;
  }

  dropOld(): void {
    const before = this.#runtime.clock.now() - REPEAT_MS;
    for (const [key, sentAt] of this.#sentAt) if (sentAt < before) this.#sentAt.delete(key);
    this.#limiter.dropFull();
  }
}
