/** A cluster in memory, for the demo and the quick tests. It stores and notifies; it validates and defaults nothing. */
import { randomUUID } from 'node:crypto';
import type { V1Pod, V1PodCondition, V1TokenReviewStatus } from '@kubernetes/client-node';
import {
  ApiError,
  type Cluster,
  type Condition,
  FIELD_MANAGER,
  type KubeObject,
  keyOf,
  type Ref,
  type Resource,
  refOf,
  type Scope,
  type TokenIssuer,
  type WatchHandler,
} from '../kube/cluster.ts';
import { PODS, SERVICE_ACCOUNTS } from '../kube/resources.ts';
import { MemoryTokens } from './memory-tokens.ts';

interface Store {
  objects: Map<string, KubeObject>;
  handlers: Map<WatchHandler<KubeObject>, Scope>;
}

/** Answers a call in the cluster's place. `proceed` makes the call itself, with the same arguments or with others. */
type Interceptor<Method extends keyof Cluster> = (
  proceed: (...args: Parameters<Cluster[Method]> | []) => unknown,
  ...args: Parameters<Cluster[Method]>
) => unknown;

const BOOKMARK_MS = 100;

export class MemoryCluster implements Cluster {
  tokens = new MemoryTokens();
  /** The API server's clock. Without one, each issuer goes by its own. */
  clock: { now(): number } | undefined;
  readonly #stores = new Map<string, Store>();
  #version = 0;

  /** Creates or overwrites an object, as a user or a controller would. */
  put<T extends KubeObject>(resource: Resource<T>, object: T): T {
    const key = keyOf(refOf(object));
    const { objects, handlers } = this.#store(resource);
    const before = objects.get(key);
    const born = {
      uid: before?.metadata?.uid ?? randomUUID(),
      creationTimestamp: before?.metadata?.creationTimestamp ?? new Date(),
    };
    const stored: T = copy({
      ...object,
      metadata: { ...born, ...object.metadata, resourceVersion: `${++this.#version}` },
    });
    objects.set(key, stored);
    for (const [handler, scope] of handlers) {
      if (isInScope(stored, scope)) handler.put(copy(stored));
      else if (before && isInScope(before, scope)) handler.remove(before);
    }
    return copy(stored);
  }

  list<T extends KubeObject>(resource: Resource<T>, scope: Scope = {}): T[] {
    return [...this.#store(resource).objects.values()].filter((object) => isInScope(object, scope)).map(copy) as T[];
  }

  /** A token as the kubelet would project it into `pod`. It also creates the pod's service account if that is missing. */
  tokenFor(pod: V1Pod, audience: string, claims: object = {}): string {
    const ref = { namespace: pod.metadata?.namespace, name: pod.spec?.serviceAccountName ?? 'default' };
    const account: KubeObject =
      this.#store(SERVICE_ACCOUNTS).objects.get(keyOf(ref)) ?? this.put(SERVICE_ACCOUNTS, { metadata: ref });
    return this.tokens.issue(pod, { name: ref.name, uid: account.metadata?.uid }, audience, claims);
  }

  /**
   * Injects a fault: `interceptor` may fail, delay, change or count each call of `method`, until the function that this
   * returns is called. The latest interceptor is asked first. A test's own `put` and `list` are never intercepted.
   */
  intercept<Method extends keyof Cluster>(method: Method, interceptor: Interceptor<Method>): () => void {
    const next = (this[method] as (...args: unknown[]) => unknown).bind(this);
    let isActive = true;
    const intercepted = (...args: Parameters<Cluster[Method]>): unknown =>
      isActive ? interceptor((...others) => next(...(others.length > 0 ? others : args)), ...args) : next(...args);
    Object.assign(this, { [method]: intercepted });
    return () => {
      isActive = false;
    };
  }

  async time(): Promise<number | undefined> {
    return this.clock?.now();
  }

  async tokenIssuer(): Promise<TokenIssuer> {
    return this.tokens.issuer();
  }

  async reviewToken(token: string, audience: string): Promise<V1TokenReviewStatus> {
    return this.tokens.review(token, audience);
  }

  async get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    const object = this.#store(resource).objects.get(keyOf(ref));
    return object && (copy(object) as T);
  }

  async create<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    if (this.#store(resource).objects.has(keyOf(refOf(object)))) throw new ApiError(409, 'already exists');
    return this.put(resource, object);
  }

  async replace<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const before = this.#store(resource).objects.get(keyOf(refOf(object)));
    if (!before) throw new ApiError(404, 'not found');
    if (before.metadata?.resourceVersion !== object.metadata?.resourceVersion)
      throw new ApiError(409, 'the object has been modified');
    return this.put(resource, object);
  }

  async apply<T extends KubeObject>(resource: Resource<T>, object: T): Promise<void> {
    const applied = { ...object, metadata: { ...object.metadata, managedFields: [{ manager: FIELD_MANAGER }] } };
    const exists = this.#store(resource).objects.has(keyOf(refOf(object)));
    const { resourceVersion } = applied.metadata;
    if (exists && resourceVersion) await this.replace(resource, applied);
    else this.put(resource, applied);
  }

  async delete(resource: Resource<KubeObject>, ref: Ref): Promise<void> {
    const { objects, handlers } = this.#store(resource);
    const before = objects.get(keyOf(ref));
    if (!before) return;
    objects.delete(keyOf(ref));
    for (const [handler, scope] of handlers) if (isInScope(before, scope)) handler.remove(before);
  }

  async patchStatus(
    ref: Ref & { version: string },
    annotations: Record<string, string>,
    condition: Condition,
  ): Promise<void> {
    const pod: V1Pod | undefined = this.#store(PODS).objects.get(keyOf(ref));
    if (!pod) throw new ApiError(404, 'not found');
    if (pod.metadata?.resourceVersion !== ref.version) throw new ApiError(409, 'the object has been modified');
    const others = pod.status?.conditions?.filter(({ type }) => type !== condition.type) ?? [];
    this.put(PODS, {
      ...pod,
      metadata: { ...pod.metadata, annotations: { ...pod.metadata.annotations, ...annotations } },
      status: { ...pod.status, conditions: [...others, condition as V1PodCondition] },
    });
  }

  async evict(ref: Ref & { uid: string }, options?: { dryRun: boolean }): Promise<void> {
    const pod = this.#store(PODS).objects.get(keyOf(ref));
    if (pod?.metadata?.uid !== ref.uid) throw new ApiError(pod ? 409 : 404, 'the pod is gone');
    if (!options?.dryRun) await this.delete(PODS, ref);
  }

  watch<T extends KubeObject>(
    resource: Resource<T>,
    scope: Scope,
    handler: WatchHandler<T>,
    signal: AbortSignal,
  ): void {
    const { handlers } = this.#store(resource);
    // As from a real server, the first list arrives later than the call.
    queueMicrotask(() => {
      if (signal.aborted) return;
      const objects = this.list(resource, scope);
      for (const object of objects) handler.put(object);
      handler.listed(new Set(objects.map((object) => keyOf(refOf(object)))));
      handler.alive();
      handlers.set(handler as WatchHandler<KubeObject>, scope);
    });
    const bookmarks = setInterval(() => handler.alive(), BOOKMARK_MS).unref();
    signal.addEventListener('abort', () => {
      clearInterval(bookmarks);
      handlers.delete(handler as WatchHandler<KubeObject>);
    });
  }

  #store({ plural }: Resource<KubeObject>): Store {
    const store = this.#stores.get(plural) ?? { objects: new Map(), handlers: new Map() };
    this.#stores.set(plural, store);
    return store;
  }
}

function isInScope({ metadata }: KubeObject, { namespace, name, label }: Scope): boolean {
  if ((namespace && metadata?.namespace !== namespace) || (name && metadata?.name !== name)) return false;
  const value = label && metadata?.labels?.[label.key];
  return !label || (value !== undefined && value === (label.value ?? value));
}

/** Through JSON, as over the wire: dates become strings. */
function copy<T>(object: T): T {
  return JSON.parse(JSON.stringify(object));
}
