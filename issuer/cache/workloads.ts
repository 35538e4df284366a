/** The informers that pods' calls read. Each change publishes a topic, which wakes the long polls that depend on it. */

import type { V1Namespace, V1Node, V1Pod, V1Service } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/cluster.ts';
import { type AnyInformer, Informer } from '../../kube/informer.ts';
import {
  CRDS,
  type Listener,
  NAMESPACES,
  NODES,
  POD_LISTENERS,
  POD_LISTENERS_CRD,
  PODS,
  type PodListeners,
  SERVICE_ACCOUNTS,
  SERVICES,
} from '../../kube/resources.ts';
import { INJECTED_LABEL } from '../../shared/contract/names.ts';
import { childController } from '../../shared/process/abort.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { checkAge } from './age-limit.ts';
import type { Facts } from './facts.ts';
import { hasLabels } from './labels.ts';
import {
  type Namespace,
  type Node,
  type Pod,
  type Service,
  trimListeners,
  trimNamespace,
  trimNode,
  trimPod,
  trimService,
  trimServiceAccount,
} from './objects.ts';
import { OnDemandConfigMaps } from './on-demand-config-maps.ts';
import { SelectorIndex } from './selector-index.ts';
import type { TopicKind, Topics } from './topics.ts';
import { topic } from './topics.ts';

export interface WorkloadListener {
  /** Something has changed that the trust ConfigMaps are made from: this namespace, or else one of podtls's Services. */
  trustInputChanged(namespace?: string): void;
  namespaceChanged(): void;
  podChanged(key: string, now: Pod | undefined, before: Pod | undefined): void;
}

const MIB = 2 ** 20;
/** About 25,000 usual pods, and 20,000 objects of each other kind. */
const POD_BYTES_PER_NAMESPACE = 48 * MIB;
const BYTES_PER_NAMESPACE = 10 * MIB;

export class Workloads {
  readonly pods: Informer<V1Pod, Pod>;
  readonly namespaces: Informer<V1Namespace, Namespace>;
  readonly services: Informer<V1Service, Service>;
  /** The UID of each. */
  readonly serviceAccounts: Informer<KubeObject, string | undefined>;
  readonly hostLists: OnDemandConfigMaps;
  readonly #runtime: Runtime;
  readonly #topics: Topics;
  readonly #nodes: Informer<V1Node, Node>;
  readonly #listenersCrd: Informer<KubeObject, true>;
  readonly #index = new SelectorIndex();
  #listeners: { informer: Informer<PodListeners, Record<string, Listener>>; stop: AbortController } | undefined;

  constructor(runtime: Runtime, topics: Topics, { trustInputChanged, namespaceChanged, podChanged }: WorkloadListener) {
    this.#runtime = runtime;
    this.#topics = topics;
    const announce = (kind: TopicKind) => (key: string) => topics.publish(topic(kind, key));
    const scope = { label: { key: INJECTED_LABEL } };
    this.pods = new Informer(runtime, {
      resource: PODS,
      scope,
      trim: trimPod,
      bytesPerNamespace: POD_BYTES_PER_NAMESPACE,
      changed(key, now, before) {
        announce('pod')(key);
        podChanged(key, now, before);
      },
    });
    this.serviceAccounts = new Informer(runtime, {
      resource: SERVICE_ACCOUNTS,
      trim: trimServiceAccount,
      bytesPerNamespace: BYTES_PER_NAMESPACE,
      changed() {},
    });
    this.#nodes = new Informer(runtime, { resource: NODES, trim: trimNode, changed: announce('node') });
    this.hostLists = new OnDemandConfigMaps(runtime, announce('hosts'));
    this.namespaces = new Informer(runtime, {
      resource: NAMESPACES,
      trim: trimNamespace,
      changed(key) {
        announce('namespace')(key);
        namespaceChanged();
        trustInputChanged(key);
      },
    });
    this.services = new Informer(runtime, {
      resource: SERVICES,
      trim: trimService,
      bytesPerNamespace: BYTES_PER_NAMESPACE,
      changed: (key, now, before) => {
        this.#serviceChanged(key, now, before);
        if (now?.namespace === runtime.settings.namespace) trustInputChanged();
      },
    });
    this.#listenersCrd = new Informer(runtime, {
      resource: CRDS,
      scope: { name: POD_LISTENERS_CRD },
      trim: (): true => true,
      changed: (_key, exists) => this.#watchListeners(exists ?? false),
    });
  }

  /** A renewal before the first list of listeners would lose their names. A list that fails does not delay the start. */
  get synced(): boolean {
    const listeners = [this.#listenersCrd, this.#listeners?.informer];
    return (
      this.essential.every(({ synced }) => synced) &&
      listeners.every((informer) => !informer || informer.synced || informer.failure !== undefined)
    );
  }

  /** The informers without which no pod is served. A pod or a service account can also be read from the API server. */
  get essential(): AnyInformer[] {
    return [this.namespaces, this.services, this.#nodes];
  }

  get informers(): AnyInformer[] {
    return [
      ...this.essential,
      this.pods,
      this.serviceAccounts,
      this.#listenersCrd,
      ...(this.#listeners ? [this.#listeners.informer] : []),
    ];
  }

  /** Facts that note in `reads` the topic of everything that is looked up, also of what is not found. */
  facts(reads?: Set<string>): Facts {
    return {
      selectingServices: (pod) => {
        reads?.add(topic('selectors', pod.namespace));
        return this.#index.selecting(pod);
      },
      service: (namespace, name) => {
        reads?.add(topic('service', name, namespace));
        return this.services.get(name, namespace);
      },
      node: (name) => {
        reads?.add(topic('node', name));
        return this.#nodes.get(name);
      },
      listeners: ({ namespace, uid }) => {
        reads?.add(topic('listeners', `pod-${uid}`, namespace));
        checkAge(this.#listeners?.informer ?? this.#listenersCrd);
        return this.#listeners?.informer.get(`pod-${uid}`, namespace);
      },
      hosts: (namespace, name) => {
        reads?.add(topic('hosts', name, namespace));
        return this.hostLists.read(namespace, name);
      },
    };
  }

  #serviceChanged(key: string, now: Service | undefined, before: Service | undefined): void {
    if (before) this.#index.remove(before);
    if (now) this.#index.add(now);
    this.#topics.publish(topic('service', key));
    for (const { namespace, selector } of [before ?? [], now ?? []].flat()) {
      if (Object.keys(selector).length > 0)
        this.#topics.publish(topic('selectors', namespace), (labels) => hasLabels(labels, selector));
    }
  }

  #watchListeners(crdExists: boolean): void {
    this.#listeners?.stop.abort();
    this.#listeners = undefined;
    if (!crdExists) return;
    const stop = childController(this.#runtime.signal);
    const informer = new Informer(this.#runtime, {
      resource: POD_LISTENERS,
      trim: trimListeners,
      bytesPerNamespace: BYTES_PER_NAMESPACE,
      changed: (key) => this.#topics.publish(topic('listeners', key)),
    });
    this.#listeners = { informer: informer.start(stop.signal), stop };
  }
}
