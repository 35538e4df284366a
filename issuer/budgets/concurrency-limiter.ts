import { Refusal } from '../../shared/contract/refusal.ts';

export interface ConcurrencyLimits {
  /** What the work is, for the refusal: "requests to the external signer". */
  what: string;
  total: number;
  perNamespace: number;
  /** How many further tasks of one namespace may wait for a slot. */
  waiting: number;
  /**
   * How long a slot stays taken after work that took `ms`. This rest bounds the rate too, most of all for heavy work.
   */
  restMs?(ms: number): number;
}

export interface Claim {
  namespace: string;
  /** Urgent work goes before the namespace's other work, and is queued even if the queue is full. */
  urgent?: boolean;
  /** Work that is still waiting when this aborts is never started. */
  signal?: AbortSignal;
}

interface Line {
  running: number;
  urgent: (() => void)[];
  rest: (() => void)[];
}

/** Bounds asynchronous work, in all and for each namespace. Namespaces that wait take turns. */
export class ConcurrencyLimiter {
  readonly #limits: ConcurrencyLimits;
  /** The namespaces' queues, in the order in which they are served. */
  readonly #lines = new Map<string, Line>();
  #running = 0;

  constructor(limits: ConcurrencyLimits) {
    this.#limits = limits;
  }

  /** Rejects with the Refusal `Throttled` if the namespace's line is full. */
  async run<T>({ namespace, urgent = false, signal }: Claim, work: () => Promise<T>): Promise<T> {
    const { what, waiting, restMs } = this.#limits;
    const line = this.#lines.get(namespace) ?? { running: 0, urgent: [], rest: [] };
    if (line.urgent.length + (urgent ? 0 : line.rest.length) >= waiting) {
      throw new Refusal('Throttled', `the namespace ${namespace} has too many ${what} waiting`);
    }
    this.#lines.set(namespace, line);
    await new Promise<void>((start) => {
      (urgent ? line.urgent : line.rest).push(start);
      this.#startWaiting();
    });
    if (signal?.aborted) {
      this.#release(namespace, line);
      throw signal.reason;
    }
    const started = performance.now();
    try {
      return await work();
    } finally {
      if (restMs) setTimeout(() => this.#release(namespace, line), restMs(performance.now() - started)).unref();
      else this.#release(namespace, line);
    }
  }

  #release(namespace: string, line: Line): void {
    this.#running--;
    line.running--;
    if (line.running + line.urgent.length + line.rest.length === 0) this.#lines.delete(namespace);
    this.#startWaiting();
  }

  #startWaiting(): void {
    const { total, perNamespace } = this.#limits;
    // A queue that is served moves to the end of the map, where this loop visits it again.
    for (const [namespace, line] of this.#lines) {
      if (this.#running >= total) return;
      const start = line.running < perNamespace && (line.urgent.shift() ?? line.rest.shift());
      if (!start) continue;
      this.#running++;
      line.running++;
      this.#lines.delete(namespace);
      this.#lines.set(namespace, line);
      start();
    }
  }
}
