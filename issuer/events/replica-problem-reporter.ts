/** Keeps an `IssuerFault` Event on the issuer's Deployment for each problem of this replica, while the problem lasts. */

import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { ISSUER_SERVICE } from '../../shared/contract/names.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { EventRecorder } from './recorder.ts';
import type { InvolvedObject } from './writer.ts';

/** A reader ignores an older `IssuerFault` Event, since the replica that wrote it is gone. */
export const ISSUER_FAULT_MAX_AGE_MS = 600_000;
const REPEAT_MS = 240_000;
/** A message that keeps changing is written only this often. */
const REWORD_MS = 30_000;
/** Problems beyond this number get no Event, but the metric counts them. */
const MAX_EVENTS = 20;

export class ReplicaProblemReporter {
  readonly #runtime: Runtime;
  readonly #events: EventRecorder;
  readonly #deployment: InvolvedObject;
  readonly #podName: string;
  /** What each slot holds. */
  readonly #written = new Map<string, { message: string; at: number }>();
  /** Names this process in its Events. */
  readonly instance: string;

  constructor(runtime: Runtime, events: EventRecorder) {
    const { namespace, podName = hostname() } = runtime.settings;
    this.#runtime = runtime;
    this.#events = events;
    this.#deployment = { apiVersion: 'apps/v1', kind: 'Deployment', namespace, name: ISSUER_SERVICE, uid: '' };
    this.#podName = podName;
    this.instance = `${podName}/${randomUUID()}`;
  }

  /** Called every few seconds. */
  report(): void {
    const current = new Map(
      this.#runtime.replicaProblems
        .all()
        .slice(0, MAX_EVENTS)
        .map(({ kind, subject, message }) => [
          `${this.instance} ${kind} ${subject}`,
          `${kind} at ${this.#podName}: ${message}`,
        ]),
    );
    for (const slot of this.#written.keys()) {
      if (current.has(slot)) continue;
      this.#written.delete(slot);
      void this.#events.setState(this.#deployment, slot, undefined);
    }
    for (const [slot, message] of current) void this.#write(slot, message);
  }

  async #write(slot: string, message: string): Promise<void> {
    const now = this.#runtime.clock.now();
    const earlier = this.#written.get(slot);
    if (earlier && now - earlier.at < (earlier.message === message ? REPEAT_MS : REWORD_MS)) return;
    const entry = { message, at: now };
    this.#written.set(slot, entry);
    const content = { reason: 'IssuerFault', message, reportingInstance: this.instance } as const;
    // A write that failed is tried again at the next report.
    if (!(await this.#events.setState(this.#deployment, slot, content))) entry.at = -Infinity;
  }
}
