/**
 * Writes the trust ConfigMaps and the webhook's `caBundle`, and knows which roots have thereby been published. A pass
 * plans only the namespaces that a change concerns.
 */

import type { X509Certificate } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { ignoring, keyOf } from '../../../kube/cluster.ts';
import { WEBHOOK_CONFIGURATIONS } from '../../../kube/resources.ts';
import { toBase64 } from '../../../kube/secrets.ts';
import { ISSUER_SERVICE, TRUST_CONFIG_MAP } from '../../../shared/contract/names.ts';
import { groupBy } from '../../../shared/values/list.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import { fingerprintOf } from '../../cache/trust-config-map.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { ClassState } from '../class/reconciler.ts';
import { BundleCopies } from './bundle-copies.ts';
import { planConfigMap } from './config-map.ts';
import { type Content, changeBetween, type TrustFacts } from './plan.ts';
import { isLeftOutSomewhere, type Publication, Tally } from './publication.ts';
import { WriteQueue } from './write-queue.ts';

/** A pass lets calls and probes in after this long. */
const SLICE_MS = 5;
const KEY_SUFFIX = `/${TRUST_CONFIG_MAP}`;

export class TrustPublisher {
  readonly #runtime: Runtime;
  readonly #own: OwnObjects;
  readonly #workloads: Workloads;
  readonly #queue: WriteQueue;
  readonly #copies: BundleCopies;
  readonly #tally = new Tally();
  readonly #requeue: () => void;
  readonly #changed: () => void;
  /** The keys of the objects that have changed since the last pass. */
  #touched = new Set<string>();
  #facts: TrustFacts | undefined;
  #contents = new Map<string, Content>();
  #copyKeys: string[] = [];
  #classes = new Map<string, Publication>();
  #issuerBundle = '';

  /** `requeue` asks for another `publish`, and `changed` tells that a Publication has changed. */
  constructor(
    runtime: Runtime,
    own: OwnObjects,
    workloads: Workloads,
    { requeue, changed }: { requeue(): void; changed(): void },
  ) {
    this.#runtime = runtime;
    this.#own = own;
    this.#workloads = workloads;
    this.#queue = new WriteQueue(runtime, requeue);
    this.#copies = new BundleCopies(runtime, own);
    this.#requeue = requeue;
    this.#changed = changed;
  }

  publicationOf(className: string): Publication | undefined {
    return this.#classes.get(className);
  }

  /** For each class, how many namespaces its conditions complain of. */
  unpublished(): [className: string, count: number][] {
    return [...this.#classes].map(([name, { tooLargeIn, refusedIn }]) => [
      name,
      new Set([...tooLargeIn, ...refusedIn.map(({ namespace }) => namespace)]).size,
    ]);
  }

  isServingRootPublished(root: X509Certificate): boolean {
    return this.#issuerBundle.includes(String(root));
  }

  /** An object that trust is written to has changed. */
  objectChanged(key: string): void {
    this.#touched.add(key);
    if (!this.#queue.isPaused(key)) this.#requeue();
  }

  /** A namespace has changed, or without one, the issuer's Service. */
  inputChanged(namespace?: string): void {
    if (namespace) this.#touched.add(trustKeyIn(namespace));
    this.#requeue();
  }

  /** Starts the writes that are due. Returns the time at which it should run again. */
  async publish(classes: [name: string, state: ClassState][], issuerBundle: string): Promise<number | undefined> {
    if (!issuerBundle) return undefined;
    const facts = this.#factsFrom(classes, issuerBundle);
    await this.#reviewConfigMaps(facts);
    const before = this.#classes;
    this.#classes = this.#reviewCopies(facts);
    this.#queue.start();
    if (!isDeepStrictEqual(before, this.#classes)) this.#changed();

    await this.#writeCaBundle(issuerBundle);
    if (this.#tally.hasIssuerBundle && this.#issuerBundle !== issuerBundle) {
      this.#issuerBundle = issuerBundle;
      this.#changed();
    }
    return this.#queue.requeueAt;
  }

  #factsFrom(classes: [string, ClassState][], issuerBundle: string): TrustFacts {
    // A bundle is hashed only when it has changed.
    const known = this.#contents;
    this.#contents = new Map();
    const contentOf = (text: string): Content => {
      const content = known.get(text) ?? { text, ...fingerprintOf(text) };
      this.#contents.set(text, content);
      return content;
    };
    const address = this.#workloads.services.get(ISSUER_SERVICE, this.#runtime.settings.namespace)?.clusterIPs[0];
    // A class that does not fit somewhere comes last, so that it does not displace another class in a new namespace.
    // The order is read from the classes' objects alone, so it is the same on every replica.
    const rankOf = (name: string): string => {
      const object = this.#own.classes.get(name);
      return `${Number(isLeftOutSomewhere(object))} ${object?.metadata?.creationTimestamp} ${name}`;
    };
    return {
      classes: classes
        .map(([name, { policy, trust }]) => ({
          name,
          policy,
          content: trust && contentOf(trust.bundle),
          rank: rankOf(name),
        }))
        .sort((a, b) => (a.rank < b.rank ? -1 : 1)),
      ownNamespace: this.#runtime.settings.namespace,
      issuerBundle: contentOf(issuerBundle),
      issuerAddress: address ? contentOf(address) : undefined,
    };
  }

  async #reviewConfigMaps(facts: TrustFacts): Promise<void> {
    const { namespaces } = this.#workloads;
    const presentIn = (namespace: string) => this.#own.trustConfigMaps.get(TRUST_CONFIG_MAP, namespace);
    const keys = new Set([...this.#touched, ...this.#queue.due()]);
    this.#touched = new Set();
    const concerns = changeBetween(this.#facts, facts);
    this.#facts = facts;
    if (concerns) {
      await inSlices(namespaces.values(), (namespace) => {
        if (concerns(namespace, presentIn(namespace.name))) keys.add(trustKeyIn(namespace.name));
      });
    }
    await inSlices(keys, (key) => {
      if (!key.endsWith(KEY_SUFFIX)) return;
      const name = key.slice(0, -KEY_SUFFIX.length);
      const namespace = namespaces.get(name);
      const planned = namespace && planConfigMap(this.#runtime.cluster, namespace, presentIn(name), facts);
      this.#tally.set(name, planned, this.#queue.review(key, planned?.write));
    });
  }

  /** Returns each class's publication, to which its copies are the last input. */
  #reviewCopies({ classes }: TrustFacts): Map<string, Publication> {
    const copies = this.#copies
      .wanted(classes)
      .map((copy) => ({ ...copy, ...this.#queue.review(copy.key, copy.write) }));
    const wanted = new Set(copies.map(({ key }) => key));
    const others = [...this.#copyKeys, ...this.#queue.due().filter((key) => !key.endsWith(KEY_SUFFIX))];
    for (const key of others) if (!wanted.has(key)) this.#queue.review(key, undefined);
    this.#copyKeys = [...wanted];
    const byClass = groupBy(copies, ({ className }) => className);
    return new Map(classes.map((each) => [each.name, this.#tally.publicationOf(each, byClass.get(each.name) ?? [])]));
  }

  async #writeCaBundle(bundle: string): Promise<void> {
    const caBundle = toBase64(bundle);
    for (const configuration of this.#own.webhookConfigurations.values()) {
      const { webhooks = [] } = configuration;
      if (webhooks.every(({ clientConfig }) => clientConfig.caBundle === caBundle)) continue;
      const updated = webhooks.map((webhook) => ({ ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } }));
      await this.#runtime.cluster
        .replace(WEBHOOK_CONFIGURATIONS, { ...configuration, webhooks: updated })
        .catch(ignoring(404, 409));
    }
  }
}

function trustKeyIn(namespace: string): string {
  return keyOf({ namespace, name: TRUST_CONFIG_MAP });
}

async function inSlices<T>(items: Iterable<T>, work: (item: T) => void): Promise<void> {
  let startedAt = performance.now();
  for (const item of items) {
    work(item);
    if (performance.now() - startedAt < SLICE_MS) continue;
    await setImmediate();
    startedAt = performance.now();
  }
}
