/** Keeps track of which pods of one class are not known to trust its newest root, and acts on that. */

import type { X509Certificate } from 'node:crypto';
import { keyOf } from '../../../kube/cluster.ts';
import type { CaStatus, TrustStatus } from '../../../kube/resources.ts';
import type { TrustReport } from '../../../shared/contract/protocol.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { rootId, validityOf } from '../../../shared/x509/certificate.ts';
import { BACKDATE_MS } from '../../ca/validity.ts';
import type { Pod, PodCredential } from '../../cache/objects.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import type { Ledger } from '../../evidence/ledger.ts';
import type { Behind, Holder } from '../../evidence/roster.ts';
import { Roster } from '../../evidence/roster.ts';
import { getsBundle } from '../../policy/access.ts';
import type { Policy } from '../../policy/policy.ts';
import type { SourceContext } from '../../sources/source.ts';
import { ReconcileLoop } from '../reconcile-loop.ts';
import { LedgerStore } from './ledger-store.ts';
import { TrustEvents } from './trust-events.ts';
import { evictForTrust, planEvictions, withPlanned } from './trust-evictor.ts';

export interface EvidenceContext extends SourceContext {
  workloads: Workloads;
  events: EventRecorder;
}

/** What the class's reconciler has found. */
export interface ClassTrust {
  policy: Policy;
  roots: X509Certificate[];
  ca: CaStatus | undefined;
}

const MAX_LISTED = 100;
/** Pods change all the time, and each pass looks at all of them. */
const MIN_PAUSE_MS = 1000;
/** While pods are behind, graces run out and blocked evictions are retried. */
const BUSY_PAUSE_MS = 3000;

export class EvidenceReconciler {
  /** Why the ledger cannot be written, if it cannot. */
  failure: string | undefined;
  readonly loop: ReconcileLoop;
  readonly #context: EvidenceContext;
  readonly #changed: () => void;
  readonly #roster: Roster;
  readonly #store: LedgerStore;
  readonly #trustEvents: TrustEvents;
  #class: (ClassTrust & { addedAt: Map<string, number> }) | undefined;
  /** Stands for what the class's status says of the pods. Undefined while it says nothing. */
  #summary: string | undefined = '';

  /** `changed` is called when the pods that are behind have changed. */
  constructor(context: EvidenceContext, changed: () => void) {
    this.#context = context;
    this.#changed = changed;
    this.#roster = new Roster(context.clock);
    this.#store = new LedgerStore(context);
    this.#trustEvents = new TrustEvents(context, context.events);
    this.loop = new ReconcileLoop(`evidence ${context.className}`, () => this.reconcile(), MIN_PAUSE_MS);
  }

  /** Called before any pod is offered these roots. */
  setTrust(trust: ClassTrust): void {
    // The first root of a managed CA, and any other source's roots, are taken to have been there from the start.
    const rotated = trust.ca?.roots?.slice(1).map(({ id }) => id) ?? [];
    const madeAt = (root: X509Certificate): number =>
      rotated.includes(rootId(root)) ? validityOf(root).notBefore + BACKDATE_MS : 0;
    this.#class = { ...trust, addedAt: new Map(trust.roots.map((root) => [rootId(root), madeAt(root)])) };
    this.#refresh();
    this.podChanged();
  }

  podChanged(): void {
    if (this.#roster.isActive) this.loop.wake();
  }

  /** Takes the report of a pod whose files hold the present bundle. */
  hear(pod: Pod, credential: PodCredential, report: TrustReport): void {
    if (this.#roster.hear(pod, credential, report)) this.loop.wake();
  }

  isTrustedByAll(root: string): boolean {
    this.#refresh();
    // A cache that is stale may lack the very pods that are behind.
    return !this.#context.workloads.pods.isStale && this.#roster.has(root) && this.#behind().length === 0;
  }

  /** Undefined for a class with no CA of ours, as long as its bundle has never changed, and while the pods are not known. */
  status(): TrustStatus | undefined {
    if (!this.#class?.ca && !this.#roster.isActive) return undefined;
    if (this.#roster.isActive && this.#context.workloads.pods.isStale) {
      // The status must be written again once the pods are known, even if they are the same.
      this.#summary = undefined;
      return undefined;
    }
    const all = this.#behind();
    const behind = all
      .map(({ pod: { namespace, name }, credential, reason }) => ({
        namespace,
        name,
        credential: credential.name,
        reason,
      }))
      .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : Number(keyOf(a) > keyOf(b))))
      .slice(0, MAX_LISTED);
    return { podsBehind: new Set(all.map(({ pod }) => pod)).size, ...(behind.length > 0 && { behind }) };
  }

  async reconcile(): Promise<number | undefined> {
    const { clock, settings, workloads, events } = this.#context;
    this.#refresh();
    if (!this.#roster.isActive && this.#summary === '') return undefined;
    if (workloads.pods.isStale) return clock.now() + BUSY_PAUSE_MS;
    const { ledger } = this.#roster;
    const holders = this.#holders();
    const behind = this.#roster.behind(holders);
    const plans = settings.eviction ? planEvictions(behind, workloads.pods.values(), ledger, clock.now()) : [];
    const { roots, stored } = this.#roster.merge(holders);

    const isStored = await this.#write({ roots, evictions: withPlanned(ledger, plans, clock.now()) });
    if (isStored) stored();
    this.#refresh();
    const summary = [this.failure ?? '', ...behind.map(({ key, reason }) => key + reason)].join('');
    if (summary !== this.#summary) this.#changed();
    this.#summary = summary;

    if (isStored) for (const { chosen } of plans) await evictForTrust(this.#context, events, chosen);
    const isRunning = ({ name, namespace, uid }: Pod): boolean => workloads.pods.get(name, namespace)?.uid === uid;
    await this.#trustEvents.reconcile(behind, this.#roster, this.#class?.ca ?? {}, isRunning);
    return behind.length > 0 || !isStored ? clock.now() + BUSY_PAUSE_MS : undefined;
  }

  async #write(ledger: Ledger): Promise<boolean> {
    try {
      const isStored = await this.#store.write(ledger);
      this.failure = undefined;
      return isStored;
    } catch (error) {
      this.failure = messageOf(error);
      return false;
    }
  }

  #refresh(): void {
    this.#roster.update(this.#class?.addedAt ?? new Map(), this.#store.read());
  }

  #behind(): Behind[] {
    return this.#roster.isActive ? this.#roster.behind(this.#holders()) : [];
  }

  /** Pods that the class does not serve are left out, so that they cannot hold up its rotation. */
  #holders(): Holder[] {
    const { workloads, settings, className } = this.#context;
    const policy = this.#class?.policy;
    const served = new Set(
      workloads.namespaces
        .values()
        .filter((each) => policy && getsBundle(policy, each, settings.namespace))
        .map(({ name }) => name),
    );
    return workloads.pods
      .values()
      .filter((pod) => served.has(pod.namespace) && !pod.finished)
      .flatMap((pod) =>
        pod.credentials.flatMap((credential) => (credential.class === className ? { pod, credential } : [])),
      );
  }
}
