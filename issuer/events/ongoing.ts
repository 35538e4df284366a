/** Events for problems that go on. Each is repeated while its problem is reported, and removed when that ends. */

import type { Clock } from '../../shared/process/clock.ts';
import type { EventContent } from './reasons.ts';
import type { EventRecorder } from './recorder.ts';
import type { InvolvedObject } from './writer.ts';

/** A reader ignores an older Event of this kind, since the replica that wrote it is gone. */
export const ONGOING_MAX_AGE_MS = 600_000;
const REPEAT_MS = 240_000;
/** A message that keeps changing is written only this often. */
const REWORD_MS = 30_000;
/** Longer than a poll, and than a sidecar's longest pause. */
const FORGET_MS = 90_000;

interface Entry<Detail> {
  object: InvolvedObject;
  slot: string;
  detail: Detail;
  reportedAt: number;
  written?: { message: string; at: number };
}

export class OngoingEvents<Detail> {
  readonly #clock: Clock;
  readonly #events: EventRecorder;
  readonly #entries = new Map<string, Entry<Detail>>();

  constructor(clock: Clock, events: EventRecorder) {
    this.#clock = clock;
    this.#events = events;
  }

  details(): Detail[] {
    return [...this.#entries.values()].map(({ detail }) => detail);
  }

  report(object: InvolvedObject, slot: string, content: EventContent, detail: Detail): void {
    const now = this.#clock.now();
    const entry = this.#entries.get(object.uid + slot) ?? { object, slot, detail, reportedAt: now };
    this.#entries.set(object.uid + slot, Object.assign(entry, { detail, reportedAt: now }));
    const { message, at = -Infinity } = entry.written ?? {};
    if (now - at < (message === content.message ? REPEAT_MS : REWORD_MS)) return;
    entry.written = { message: content.message, at: now };
    void this.#events.setState(object, slot, content).then((isWritten) => {
      if (!isWritten) entry.written = undefined;
    });
  }

  end({ uid }: Pick<InvolvedObject, 'uid'>, slot: string, applies: (detail: Detail) => boolean = () => true): void {
    const entry = this.#entries.get(uid + slot);
    if (!entry || !applies(entry.detail)) return;
    this.#entries.delete(uid + slot);
    void this.#events.setState(entry.object, slot, undefined);
  }

  /** Ends the problems that were not reported again, as when the pod has moved to another replica. */
  dropSilent(): void {
    const before = this.#clock.now() - FORGET_MS;
    for (const { object, slot, reportedAt } of this.#entries.values()) if (reportedAt < before) this.end(object, slot);
  }
}
