/** The evictions that are under way. They stand in one ConfigMap, and its compare-and-swap makes the replicas agree. */

import type { V1ConfigMap } from '@kubernetes/client-node';
import { z } from 'zod';
import { ignoring } from '../../../kube/cluster.ts';
import { CONFIG_MAPS } from '../../../kube/resources.ts';
import { MANAGED_BY_US } from '../../../kube/secrets.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Turn } from '../../verdict/turns.ts';

export const TURNS_CONFIG_MAP = 'podtls-evictions';

const storedTurn: z.ZodType<Turn> = z.object({
  namespace: z.string(),
  pod: z.string(),
  uid: z.string(),
  at: z.number(),
  owner: z.object({ kind: z.string(), name: z.string(), uid: z.string() }).optional(),
  wanted: z.number().optional(),
  groups: z.array(z.string()),
});

export class TurnStore {
  readonly #runtime: Runtime;
  readonly #own: OwnObjects;
  #cached: V1ConfigMap | undefined;
  /** The newest copy: the cache's, or our own last write until the cache has caught up with it. */
  #latest: V1ConfigMap | undefined;
  #turns: Turn[] = [];
  #queue: Promise<unknown> = Promise.resolve();

  constructor(runtime: Runtime, own: OwnObjects) {
    this.#runtime = runtime;
    this.#own = own;
  }

  read(): Turn[] {
    const cached = this.#own.configMap(TURNS_CONFIG_MAP);
    if (cached !== this.#cached) {
      this.#cached = cached;
      this.#take(cached);
    }
    return this.#turns;
  }

  /** Stores what `change` makes of the present turns. False if it makes nothing of them, or another replica wrote first. */
  update(change: (turns: Turn[]) => Turn[] | undefined): Promise<boolean> {
    const result = this.#queue.then(() => this.#write(change));
    this.#queue = result.catch(() => {});
    return result;
  }

  async #write(change: (turns: Turn[]) => Turn[] | undefined): Promise<boolean> {
    const { cluster, settings } = this.#runtime;
    const turns = change(this.read());
    if (!turns) return false;
    const [cached, present] = [this.#cached, this.#latest];
    const data = Object.fromEntries(turns.map((turn) => [turn.uid, JSON.stringify(turn)]));
    const metadata = { namespace: settings.namespace, name: TURNS_CONFIG_MAP, labels: MANAGED_BY_US };
    const writing = present
      ? cluster.replace(CONFIG_MAPS, { ...present, data })
      : cluster.create(CONFIG_MAPS, { metadata, data });
    const written = await writing.catch(ignoring(404, 409));
    if (written && this.#cached === cached) this.#take(written);
    return written !== undefined;
  }

  /** An entry that cannot be read is dropped. The count of each controller's pods still guards its next eviction. */
  #take(configMap: V1ConfigMap | undefined): void {
    this.#latest = configMap;
    this.#turns = Object.values(configMap?.data ?? {}).flatMap((text) => {
      try {
        return storedTurn.parse(JSON.parse(text));
      } catch {
        return [];
      }
    });
  }
}
