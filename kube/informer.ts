import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../shared/process/clock.ts';
import type { Log } from '../shared/process/log.ts';
import { messageOf } from '../shared/values/errors.ts';
import type { Cluster } from './cluster.ts';
import { hasStatus, type KubeObject, keyOf, type Resource, refOf, type Scope, type WatchHandler } from './cluster.ts';

import { NamespaceQuota } from './quota.ts';

/** A cache that the API server has not confirmed for longer than this may be wrong in any way. */
export const MAX_CACHE_AGE_SECONDS = 120;

export interface InformerContext {
  cluster: Cluster;
  clock: Clock;
  log: Log;
  /** Ends the watch. */
  signal: AbortSignal;
}

export interface InformerOptions<T extends KubeObject, Item> {
  resource: Resource<T>;
  scope?: Scope;
  /** Keeps only the fields in use. A change to any other field does not call `changed`. */
  trim(object: T): Item;
  /** For a kind that tenants write: how much of one namespace's trimmed objects is kept. Further ones are left out. */
  bytesPerNamespace?: number;
  changed(key: string, now: Item | undefined, before: Item | undefined): void;
  /** Called when the first list ends, and when the watch starts or stops failing. */
  settled?(): void;
}

/** The state of an informer, whatever it holds. */
export interface AnyInformer {
  readonly plural: string;
  /** How long ago the API server last confirmed that the cache is up to date. */
  readonly ageSeconds: number;
  readonly synced: boolean;
  /** Whether the cache has no full list yet, or is past the age limit. */
  readonly isStale: boolean;
  readonly failure: string | undefined;
  /** The namespaces that are over their quota, so that the cache lacks some of their objects. */
  readonly overQuota: Iterable<string>;
  start(): void;
}

/** Lists and watches one kind of object, and keeps a trimmed copy of each in memory. */
export class Informer<T extends KubeObject, Item> implements WatchHandler<T>, AnyInformer {
  readonly #context: InformerContext;
  readonly #options: InformerOptions<T, Item>;
  readonly #items = new Map<string, Item>();
  readonly #quota: NamespaceQuota | undefined;
  #aliveAt: number;
  /** Whether the cache has ever held a full list. */
  synced = false;
  /** Why the last list or watch failed, if it did. */
  failure: string | undefined;

  constructor(context: InformerContext, options: InformerOptions<T, Item>) {
    this.#context = context;
    this.#options = options;
    this.#quota = options.bytesPerNamespace ? new NamespaceQuota(options.bytesPerNamespace) : undefined;
    this.#aliveAt = context.clock.now();
  }

  start(signal: AbortSignal = this.#context.signal): this {
    this.#context.cluster.watch(this.#options.resource, this.#options.scope ?? {}, this, signal);
    return this;
  }

  get plural(): string {
    return this.#options.resource.plural;
  }

  get ageSeconds(): number {
    return (this.#context.clock.now() - this.#aliveAt) / 1000;
  }

  get size(): number {
    return this.#items.size;
  }

  get isStale(): boolean {
    return !this.synced || this.ageSeconds > MAX_CACHE_AGE_SECONDS;
  }

  get overQuota(): Iterable<string> {
    return this.#quota?.exceeded ?? [];
  }

  get(name: string, namespace?: string): Item | undefined {
    return this.#items.get(keyOf({ namespace, name }));
  }

  values(): Item[] {
    return [...this.#items.values()];
  }

  put(object: T): void {
    this.#set(keyOf(refOf(object)), this.#options.trim(object));
  }

  remove(object: T): void {
    this.#set(keyOf(refOf(object)), undefined);
  }

  listed(keys: Set<string>): void {
    for (const key of this.#items.keys()) if (!keys.has(key)) this.#set(key, undefined);
    for (const namespace of this.#quota?.withRoom() ?? []) this.#quota?.exceeded.delete(namespace);
    if (this.synced) return;
    this.synced = true;
    this.#options.settled?.();
  }

  alive(): void {
    this.#aliveAt = this.#context.clock.now();
    this.#setFailure(undefined);
  }

  failed(error: unknown): void {
    // An expired resource version is routine, and a new list fixes it.
    if (!hasStatus(error, 410)) this.#setFailure(messageOf(error));
  }

  needsList(): boolean {
    return Boolean(this.#quota?.withRoom().length);
  }

  #setFailure(failure: string | undefined): void {
    if (failure === this.failure) return;
    this.failure = failure;
    if (failure) this.#context.log.warn({ resource: this.plural, error: failure }, 'watch failed, and will be retried');
    this.#options.settled?.();
  }

  #set(key: string, wanted: Item | undefined): void {
    const before = this.#items.get(key);
    if (isDeepStrictEqual(before, wanted)) return;
    const fits = this.#quota?.exchange(key.slice(0, key.indexOf('/')), before, wanted) ?? true;
    const item = fits ? wanted : undefined;
    if (item === before) return;
    if (item === undefined) this.#items.delete(key);
    else this.#items.set(key, item);
    this.#options.changed(key, item, before);
  }
}

/** A `trim` for objects that we write back. */
export function withoutManagedFields<T extends KubeObject>(object: T): T {
  return {
    ...object,
    apiVersion: undefined,
    kind: undefined,
    metadata: { ...object.metadata, managedFields: undefined },
  };
}
