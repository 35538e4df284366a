import type { V1ConfigMap } from '@kubernetes/client-node';
import { keyOf } from '../../kube/cluster.ts';
import { Informer } from '../../kube/informer.ts';
import { CONFIG_MAPS } from '../../kube/resources.ts';
import { fromBase64 } from '../../kube/secrets.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { childController } from '../../shared/process/abort.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { checkAge } from './age-limit.ts';

type Data = Record<string, string>;

interface Watched {
  informer: Informer<V1ConfigMap, Data>;
  stop: AbortController;
  readAt: number;
}

const MAX_WATCHES = 200;
/** So that one namespace cannot use them all. */
const MAX_WATCHES_PER_NAMESPACE = 25;
/** A running pod reads its ConfigMap at least once a minute. */
const IDLE_MS = 150_000;

/** Watches single ConfigMaps for as long as pods ask for them, so that no others are cached. */
export class OnDemandConfigMaps {
  readonly #runtime: Runtime;
  readonly #changed: (key: string) => void;
  readonly #watched = new Map<string, Watched>();

  constructor(runtime: Runtime, changed: (key: string) => void) {
    this.#runtime = runtime;
    this.#changed = changed;
  }

  read(namespace: string, name: string): Data | undefined {
    const key = keyOf({ namespace, name });
    const watched = this.#watched.get(key) ?? this.#watch(namespace, name);
    watched.readAt = this.#runtime.clock.now();
    this.#watched.set(key, watched);
    checkAge(watched.informer);
    return watched.informer.get(name, namespace);
  }

  dropIdle(): void {
    for (const [key, { stop, readAt }] of this.#watched) {
      if (this.#runtime.clock.now() - readAt < IDLE_MS) continue;
      stop.abort();
      this.#watched.delete(key);
    }
  }

  #watch(namespace: string, name: string): Watched {
    if (this.#watched.size >= MAX_WATCHES) {
      throw new Refusal(
        'Overloaded',
        `this issuer already follows ${MAX_WATCHES} hosts ConfigMaps: wait, or raise the Helm value issuer.replicas`,
      );
    }
    const ofNamespace = [...this.#watched.keys()].filter((key) => key.startsWith(`${namespace}/`));
    if (ofNamespace.length >= MAX_WATCHES_PER_NAMESPACE) {
      throw new Refusal(
        'Overloaded',
        `the namespace already uses ${MAX_WATCHES_PER_NAMESPACE} hosts ConfigMaps: merge some, or wait for other pods to end`,
      );
    }
    const stop = childController(this.#runtime.signal);
    const informer = new Informer(this.#runtime, {
      resource: CONFIG_MAPS,
      scope: { namespace, name },
      trim: textOf,
      changed: this.#changed,
    });
    return { informer: informer.start(stop.signal), stop, readAt: 0 };
  }
}

/** kubectl stores a file that is not UTF-8 under `binaryData`. To skip it there would drop a host without a word. */
function textOf({ data, binaryData = {} }: V1ConfigMap): Data {
  const decoded = Object.entries(binaryData).map(([key, value]) => [key, fromBase64(value)]);
  return { ...Object.fromEntries(decoded), ...data };
}
