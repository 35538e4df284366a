/** Writes the trust ConfigMaps and the webhook's `caBundle`, and knows which roots have thereby been published. */

import type { X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { ignoring, keyOf, type Ref } from '../../../kube/cluster.ts';
import { CONFIG_MAPS, WEBHOOK_CONFIGURATIONS } from '../../../kube/resources.ts';
import { MANAGED_BY_US, toBase64 } from '../../../kube/secrets.ts';
import { ISSUER_SERVICE, SHARED_TRUST_LABEL, TRUST_CONFIG_MAP, trustKeyOf } from '../../../shared/contract/names.ts';
import type { Namespace } from '../../cache/objects.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import { fingerprintOf, type TrustConfigMap } from '../../cache/trust-config-map.ts';
import type { Workloads } from '../../cache/workloads.ts';
import { sharesTrustWith } from '../../policy/access.ts';
import { isOptedIn } from '../../policy/opt-in.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { ClassState } from '../class/reconciler.ts';
import { BundleCopies } from './bundle-copies.ts';
import type { Content, TrustFacts, TrustPlan } from './plan.ts';
import { planTrust, staleEntries, surplusKeys } from './plan.ts';
import { type PlannedConfigMap, type Publication, tally } from './publication.ts';
import { type Write, WriteQueue } from './write-queue.ts';

export class TrustPublisher {
  readonly #runtime: Runtime;
  readonly #own: OwnObjects;
  readonly #workloads: Workloads;
  readonly #queue: WriteQueue;
  readonly #copies: BundleCopies;
  readonly #changed: () => void;
  #contents = new Map<string, Content>();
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

  /** Whether a change to this object can wait for the next `publish`. */
  isPaused(key: string): boolean {
    return this.#queue.isPaused(key);
  }

  /** Starts the writes that are due. Returns the time at which it should run again. */
  async publish(classes: [name: string, state: ClassState][], issuerBundle: string): Promise<number | undefined> {
    if (!issuerBundle) return undefined;
    const facts = this.#factsFrom(classes, issuerBundle);
    const configMaps = this.#workloads.namespaces.values().flatMap((each) => this.#configMapFor(each, facts) ?? []);
    const copies = this.#copies.wanted(facts.classes);
    const progress = this.#queue.update(new Map([...configMaps, ...copies].map(({ key, write }) => [key, write])));
    const found = tally(facts.classes, configMaps, copies, progress);
    const before = this.#classes;
    this.#classes = found.classes;
    if (!isDeepStrictEqual(before, found.classes)) this.#changed();

    await this.#writeCaBundle(issuerBundle);
    if (found.hasIssuerBundle && this.#issuerBundle !== issuerBundle) {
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
    const rank = (name: string): string =>
      `${Number(Boolean(this.#classes.get(name)?.tooLargeIn.length))} ${this.#own.classes.get(name)?.metadata?.creationTimestamp} ${name}`;
    return {
      classes: classes
        .map(([name, { policy, trust }]) => ({ name, policy, content: trust && contentOf(trust.bundle) }))
        .sort((a, b) => (rank(a.name) < rank(b.name) ? -1 : 1)),
      ownNamespace: this.#runtime.settings.namespace,
      issuerBundle: contentOf(issuerBundle),
      issuerAddress: address ? contentOf(address) : undefined,
    };
  }

  #configMapFor(namespace: Namespace, facts: TrustFacts): PlannedConfigMap | undefined {
    const ref = { namespace: namespace.name, name: TRUST_CONFIG_MAP };
    const present = this.#own.trustConfigMaps.get(ref.name, ref.namespace);
    const isSelected = facts.classes.some(({ policy }) => policy && sharesTrustWith(policy, namespace));
    const isShared = present?.isShared || isSelected;
    if (namespace.terminating || !(isShared || isOptedIn(namespace, facts.ownNamespace))) return undefined;
    const plan = planTrust(namespace, present, facts);
    const [stale, surplus] = [staleEntries(plan, present), surplusKeys(plan, present)];
    const isMarked = !isShared || present?.isShared;
    const write: Write = {
      version: `${plan.version} ${isSelected}`,
      // A key that is still there after our server-side apply belongs to another field manager.
      isInPlace: (isWritten) =>
        stale.length === 0 && (isWritten || Boolean(isMarked && plan.entries.length > 0 && surplus.length === 0)),
      send: () =>
        plan.entries.length > 0
          ? this.#writeConfigMap(ref, plan, present, isShared)
          : this.#runtime.cluster.delete(CONFIG_MAPS, ref),
    };
    const withdrawn = facts.classes.filter(({ name }) => surplus.includes(trustKeyOf(name))).map(({ name }) => name);
    return { key: keyOf(ref), namespace: namespace.name, plan, stale, withdrawn, write };
  }

  async #writeConfigMap(
    ref: Ref,
    { entries }: TrustPlan,
    present: TrustConfigMap | undefined,
    isShared: boolean,
  ): Promise<void> {
    const { cluster } = this.#runtime;
    const labels = { ...MANAGED_BY_US, ...(isShared && { [SHARED_TRUST_LABEL]: 'true' }) };
    // Server-side apply removes the keys that it is not given, and the cache holds no text.
    const keepsSome = entries.some(({ key, content }) => !content && present?.keys.has(key));
    const kept = keepsSome ? (await cluster.get(CONFIG_MAPS, ref))?.data : undefined;
    const data = entries.map(({ key, content }) => [key, content?.text ?? kept?.[key]]).filter(([, text]) => text);
    await cluster.apply(CONFIG_MAPS, { metadata: { ...ref, labels }, data: Object.fromEntries(data) });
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
