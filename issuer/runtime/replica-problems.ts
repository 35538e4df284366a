import type { Clock } from '../../shared/process/clock.ts';

/** What can go wrong in a replica, and belongs to no class and no pod. The worst come first. */
export const REPLICA_PROBLEM_KINDS = [
  'ClockOff',
  'CacheStale',
  'ServingCA',
  'ReconcileFailing',
  'InternalError',
  'Overloaded',
  'NamespaceOverQuota',
] as const;

export interface ReplicaProblem {
  kind: (typeof REPLICA_PROBLEM_KINDS)[number];
  /** Tells problems of one kind apart. */
  subject: string;
  /** The cause, and the fix. */
  message: string;
}

/** A problem that is not raised again within this time is over. */
const LASTS_MS = 60_000;

/** The present problems of this replica, for its Events and its metric. */
export class ReplicaProblems {
  readonly #clock: Clock;
  readonly #raised = new Map<string, ReplicaProblem & { at: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Without a message, the problem is over. */
  set(kind: ReplicaProblem['kind'], subject: string, message: string | undefined): void {
    const key = `${kind} ${subject}`;
    if (message === undefined) this.#raised.delete(key);
    else this.#raised.set(key, { kind, subject, message, at: this.#clock.now() });
  }

  all(): ReplicaProblem[] {
    for (const [key, { at }] of this.#raised) if (this.#clock.now() - at > LASTS_MS) this.#raised.delete(key);
    return REPLICA_PROBLEM_KINDS.flatMap((kind) =>
      [...this.#raised.values()].filter((problem) => problem.kind === kind),
    );
  }
}
