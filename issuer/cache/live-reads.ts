/** Reads single objects from the API server, for pods that no cache can vouch for, within each namespace's budget. */

import { type KubeObject, keyOf, type Ref, type Resource } from '../../kube/cluster.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { ConcurrencyLimiter } from '../budgets/concurrency-limiter.ts';
import type { Runtime } from '../runtime/runtime.ts';

export class LiveReads {
  readonly #runtime: Runtime;
  /** A slot rests for longer after a large object, so one namespace's reads take a small part of the replica's time. */
  readonly #limiter = new ConcurrencyLimiter({
    what: 'reads from the API server',
    total: 10,
    perNamespace: 2,
    waiting: 500,
    restMs: (ms) => Math.min(20 + 3 * ms, 2000),
  });
  /**
   * Reads that have not started. A pod's credentials share such a read, since its result is newer than each of their
   * calls.
   */
  readonly #waiting = new Map<string, Promise<unknown>>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Live reads count against the namespace's own budget. Each resource must always come with the same `trim`. */
  get<T extends KubeObject, Item>(
    resource: Resource<T>,
    ref: Ref,
    trim: (object: T) => Item,
  ): Promise<Item | undefined> {
    const key = `${resource.plural} ${keyOf(ref)}`;
    const shared = this.#waiting.get(key) as Promise<Item | undefined> | undefined;
    if (shared) return shared;
    const reading = this.#limiter.run({ namespace: ref.namespace ?? ref.name }, async () => {
      this.#waiting.delete(key);
      const object = await this.#runtime.cluster.get(resource, ref).catch((cause) => {
        throw new Refusal('Unavailable', 'the issuer could not look up the pod: the API server does not answer it', {
          cause,
        });
      });
      return object && trim(object);
    });
    this.#waiting.set(key, reading);
    reading.catch(() => this.#waiting.get(key) === reading && this.#waiting.delete(key));
    return reading;
  }
}
