/** Keeps a `TrustStale` Event on each pod that is behind, and removes it when the pod has caught up. */

import type { ClassCaStatus } from '../../../kube/resources.ts';
import type { Pod } from '../../cache/objects.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import { breakageOf, trustStaleMessage } from '../../evidence/explain.ts';
import type { Behind, Roster } from '../../evidence/roster.ts';
import type { SourceContext } from '../../sources/source.ts';

/** A reload that follows a new root takes a moment, and deserves no Event. */
const REPORTED_GRACE_MS = 10_000;
/** A pod may be between two replicas, or have just started. */
const SILENT_GRACE_MS = 90_000;
/** The API server drops an Event after an hour. */
const REMINDER_MS = 30 * 60_000;
const MAX_EVENTS_AT_ONCE = 50;

interface Tracked {
  pod: Pod;
  credential: string;
  since: number;
  sent?: { message: string; at: number };
}

export class TrustEvents {
  readonly #context: SourceContext;
  readonly #events: EventRecorder;
  #tracked = new Map<string, Tracked>();

  constructor(context: SourceContext, events: EventRecorder) {
    this.#context = context;
    this.#events = events;
  }

  async reconcile(
    behind: Behind[],
    roster: Roster,
    ca: ClassCaStatus,
    isRunning: (pod: Pod) => boolean,
  ): Promise<void> {
    const { clock, className, settings } = this.#context;
    const now = clock.now();
    const before = this.#tracked;
    const breakage = breakageOf(ca, roster.newest?.id);
    const updates: (() => Promise<void>)[] = [];
    this.#tracked = new Map();

    for (const each of behind) {
      const {
        pod,
        key,
        reason,
        credential: { name, evicts },
      } = each;
      const tracked = before.get(key) ?? { pod, credential: name, since: now };
      this.#tracked.set(key, tracked);
      // A pod that reports is told by the replica that it polls. Nobody hears a silent one, so all replicas tell it.
      const isSilent = reason === 'NotReported' || reason === 'WrittenOnce';
      const grace = reason === 'NotReported' ? SILENT_GRACE_MS : REPORTED_GRACE_MS;
      const since = (isSilent ? tracked.since : (roster.heardSince(each) ?? Infinity)) + grace;
      if (now < since || updates.length >= MAX_EVENTS_AT_ONCE) continue;
      const message = trustStaleMessage({ credential: name, reason }, className, breakage, evicts && settings.eviction);
      if (tracked.sent?.message === message && now < tracked.sent.at + REMINDER_MS) continue;
      updates.push(async () => {
        if (await this.#events.setState(pod, slotOf(name), { reason: 'TrustStale', message }))
          tracked.sent = { message, at: now };
      });
    }
    for (const [key, { pod, credential, since }] of before) {
      // Another replica, or this one before a restart, may have recorded the Event.
      if (this.#tracked.has(key) || !isRunning(pod) || (!before.get(key)?.sent && now < since + REPORTED_GRACE_MS))
        continue;
      updates.push(async () => void (await this.#events.setState(pod, slotOf(credential), undefined)));
    }
    for (const update of updates) await update();
  }
}

function slotOf(credential: string): string {
  return `trust ${credential}`;
}
