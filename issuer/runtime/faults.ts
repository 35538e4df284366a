import type { Clock } from '../../shared/process/clock.ts';

/** What can go wrong in a replica, and belongs to no class and no pod. The worst come first. */
export const FAULT_KINDS = [
  'CacheStale',
  'ServingCA',
  'ReconcileFailing',
  'InternalError',
  'Overloaded',
  'NamespaceOverQuota',
] as const;

export interface Fault {
  kind: (typeof FAULT_KINDS)[number];
  /** Tells faults of one kind apart. */
  subject: string;
  /** The cause, and the fix. */
  message: string;
}

/** A fault that is not raised again within this time is over. */
const LASTS_MS = 60_000;

/** The present faults of this replica, for its Events and its metric. */
export class Faults {
  readonly #clock: Clock;
  readonly #raised = new Map<string, Fault & { at: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Without a message, the fault is over. */
  set(kind: Fault['kind'], subject: string, message: string | undefined): void {
    const key = `${kind} ${subject}`;
    if (message === undefined) this.#raised.delete(key);
    else this.#raised.set(key, { kind, subject, message, at: this.#clock.now() });
  }

  all(): Fault[] {
    for (const [key, { at }] of this.#raised) if (this.#clock.now() - at > LASTS_MS) this.#raised.delete(key);
    return FAULT_KINDS.flatMap((kind) => [...this.#raised.values()].filter((fault) => fault.kind === kind));
  }
}
