/** Keeps an `IssuerFault` Event on the issuer's Deployment for each fault of this replica. */

import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { ISSUER_SERVICE } from '../../shared/contract/names.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { OngoingEvents } from './ongoing.ts';
import type { EventRecorder } from './recorder.ts';

/** The metric counts the others too. */
const MAX_EVENTS = 20;

export class FaultReporter {
  readonly #runtime: Runtime;
  readonly #ongoing: OngoingEvents<string>;
  readonly #replica = randomUUID();

  constructor(runtime: Runtime, events: EventRecorder) {
    this.#runtime = runtime;
    this.#ongoing = new OngoingEvents(runtime.clock, events);
  }

  /** Called every few seconds. */
  report(): void {
    const { faults, settings } = this.#runtime;
    const target = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      namespace: settings.namespace,
      name: ISSUER_SERVICE,
      uid: '',
    };
    const current = new Map(
      faults
        .all()
        .slice(0, MAX_EVENTS)
        .map((fault) => [`${this.#replica} ${fault.kind} ${fault.subject}`, fault]),
    );
    for (const slot of this.#ongoing.details()) if (!current.has(slot)) this.#ongoing.end(target, slot);
    for (const [slot, { kind, message }] of current)
      this.#ongoing.report(
        target,
        slot,
        { reason: 'IssuerFault', message: `${kind} at ${hostname()}: ${message}` },
        slot,
      );
  }
}
