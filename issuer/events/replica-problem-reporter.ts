/** Keeps an `IssuerFault` Event on the issuer's Deployment for each problem of this replica. */

import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { ISSUER_SERVICE } from '../../shared/contract/names.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { OngoingEvents } from './ongoing.ts';
import type { EventRecorder } from './recorder.ts';

/** Problems beyond this number get no Event, but the metric counts them. */
const MAX_EVENTS = 20;

export class ReplicaProblemReporter {
  readonly #runtime: Runtime;
  readonly #ongoing: OngoingEvents<string>;
  readonly #podName: string;
  /** Names this process in its Events. */
  readonly instance: string;

  constructor(runtime: Runtime, events: EventRecorder) {
    this.#runtime = runtime;
    this.#podName = runtime.settings.podName ?? hostname();
    this.instance = `${this.#podName}/${randomUUID()}`;
    this.#ongoing = new OngoingEvents(runtime.clock, events);
  }

  /** Called every few seconds. */
  report(): void {
    const { replicaProblems, settings } = this.#runtime;
    const object = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      namespace: settings.namespace,
      name: ISSUER_SERVICE,
      uid: '',
    };
    const current = new Map(
      replicaProblems
        .all()
        .slice(0, MAX_EVENTS)
        .map((problem) => [`${this.instance} ${problem.kind} ${problem.subject}`, problem]),
    );
    for (const slot of this.#ongoing.details()) if (!current.has(slot)) this.#ongoing.end(object, slot);
    for (const [slot, { kind, message }] of current)
      this.#ongoing.report(
        object,
        slot,
        { reason: 'IssuerFault', message: `${kind} at ${this.#podName}: ${message}`, reportingInstance: this.instance },
        slot,
      );
  }
}
