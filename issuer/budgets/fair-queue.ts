import type { Claim } from './concurrency-limiter.ts';

interface Line {
  /**
   * The time that the namespace's work has taken. It starts at the other namespaces' level when the namespace joins.
   */
  usedMs: number;
  urgent: (() => void)[];
  rest: (() => void)[];
}

/** After this much work the event loop gets a turn, so that other namespaces' calls can arrive. */
const SLICE_MS = 4;
/** A namespace with urgent work goes first unless it has had this much more time than another. */
const HEAD_START_MS = 50;

/**
 * Shares the one thread between namespaces by the time that their work takes. The namespace that has had least goes
 * next, so a busy one gets all the time that no other wants, and delays another by one piece of work at most.
 */
export class FairQueue {
  readonly #now: () => number;
  readonly #lines = new Map<string, Line>();
  #waiting = 0;
  /** The `usedMs` of the line that was last served. An idle namespace earns no credit below it. */
  #levelMs = 0;
  #sliceMs = 0;
  #nextSlice: NodeJS.Immediate | undefined;

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  /** Of asynchronous work, the part before its first `await` is counted. */
  run<T>({ namespace, urgent }: Omit<Claim, 'signal'>, work: () => T): Promise<Awaited<T>> {
    const line = this.#lines.get(namespace) ?? { usedMs: 0, urgent: [], rest: [] };
    this.#lines.set(namespace, line);
    if (!hasWork(line)) line.usedMs = Math.max(line.usedMs, this.#levelMs);
    return new Promise((resolve, reject) => {
      (urgent ? line.urgent : line.rest).push(() => {
        try {
          resolve(work() as Awaited<T>);
        } catch (error) {
          reject(error);
        }
      });
      if (this.#waiting++ === 0) this.#serve();
    });
  }

  /** Forgets the used time of namespaces that have no work waiting. */
  dropIdle(): void {
    for (const [namespace, line] of this.#lines) if (!hasWork(line)) this.#lines.delete(namespace);
  }

  #serve(): void {
    this.#nextSlice ??= setImmediate(() => {
      this.#nextSlice = undefined;
      this.#sliceMs = 0;
      if (this.#waiting > 0) this.#serve();
    });
    while (this.#waiting > 0 && this.#sliceMs < SLICE_MS) {
      const line = this.#nextLine();
      const started = this.#now();
      this.#levelMs = Math.max(this.#levelMs, line.usedMs);
      (line.urgent.shift() ?? line.rest.shift())?.();
      this.#waiting--;
      const ms = this.#now() - started;
      line.usedMs += ms;
      this.#sliceMs += ms;
    }
  }

  #nextLine(): Line {
    const rank = ({ usedMs, urgent }: Line): number => usedMs - (urgent.length > 0 ? HEAD_START_MS : 0);
    return [...this.#lines.values()].filter(hasWork).reduce((best, line) => (rank(line) < rank(best) ? line : best));
  }
}

function hasWork({ urgent, rest }: Line): boolean {
  return urgent.length + rest.length > 0;
}
