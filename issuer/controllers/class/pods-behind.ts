/** Keeps track of which pods of one class are not known to trust its newest root. It reads only the pods' own records. */

import type { X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../../kube/cluster.ts';
import type { CaStatus, PodBehind, TrustStatus } from '../../../kube/resources.ts';
import { bundleDigest } from '../../../shared/contract/app-report.ts';
import { rootId, validityOf } from '../../../shared/x509/certificate.ts';
import { BACKDATE_MS } from '../../ca/validity.ts';
import type { Pod } from '../../cache/objects.ts';
import { recordOf } from '../../cache/record.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { Trust } from '../../names/request.ts';
import { getsBundle } from '../../policy/access.ts';
import type { Policy } from '../../policy/policy.ts';
import type { SourceContext } from '../../sources/source.ts';
import type { ClassRoots } from '../../verdict/credential.ts';
import { isBehind, judgeTrust } from '../../verdict/trust.ts';
import { breakageOf } from '../../verdict/trust-messages.ts';

export interface PodsContext extends SourceContext {
  workloads: Workloads;
  /** Called when something has changed that the verdict on each pod of the class depends on. */
  rootsChanged(className: string): void;
}

const MAX_LISTED = 100;
/** Pods catch up by the thousand after a new root, and each change of the count is a write to the class. */
const STATUS_PAUSE_MS = 500;

export class PodsBehind {
  /** Undefined until the class's roots are known. */
  roots: ClassRoots | undefined;
  readonly #context: PodsContext;
  readonly #changed: () => void;
  /** By the pod's key. It includes pods of namespaces that the class does not serve. */
  readonly #behind = new Map<string, PodBehind[]>();
  /** When each root of the bundle was added, or 0 if that is not known. */
  #addedAt = new Map<string, number>();
  #policy: Policy | undefined;
  #isManaged = false;
  #isStatusDue = false;

  /** `changed` is called when the pods that are behind have changed. */
  constructor(context: PodsContext, changed: () => void) {
    this.#context = context;
    this.#changed = changed;
  }

  /** Called before any pod is offered these roots. */
  setTrust(policy: Policy, { roots, bundle }: Trust, ca: CaStatus | undefined): void {
    const { clock, className, settings, workloads, rootsChanged } = this.#context;
    const before = this.roots;
    const managed = ca?.roots?.map(({ id }) => id) ?? [];
    const seenAt = (root: X509Certificate): number =>
      managed.includes(rootId(root))
        ? validityOf(root).notBefore + BACKDATE_MS
        : (this.#addedAt.get(rootId(root)) ?? (before ? clock.now() : 0));
    this.#addedAt = new Map(roots.map((root) => [rootId(root), seenAt(root)]));
    const [newest, addedAt = 0] = [...this.#addedAt].sort(([, a], [, b]) => a - b).at(-1) ?? [];
    const digest = bundleDigest(bundle);
    const isNewBundle = digest !== before?.bundle.digest;
    this.#isManaged = ca !== undefined;
    this.roots = {
      bundle: { digest, roots: roots.length, addedAt, isDated: ![...this.#addedAt.values()].includes(0) },
      changedAt: isNewBundle ? clock.now() : before.changedAt,
      breakage: breakageOf(ca ?? {}, this.#addedAt.size > managed.length ? newest : undefined),
      serves(name) {
        const namespace = workloads.namespaces.get(name);
        return namespace !== undefined && getsBundle(policy, namespace, settings.namespace);
      },
    };
    if (isNewBundle) for (const pod of workloads.pods.values()) this.#judge(keyOf(pod), pod);
    if (isNewBundle || policy !== this.#policy || this.roots.breakage !== before.breakage) rootsChanged(className);
    this.#policy = policy;
  }

  podChanged(key: string, pod: Pod | undefined): void {
    if (this.#judge(key, pod)) this.reportSoon();
  }

  /** Has the class's status made again. */
  reportSoon(): void {
    const { clock, signal } = this.#context;
    if (this.#isStatusDue) return;
    this.#isStatusDue = true;
    void clock.sleep(STATUS_PAUSE_MS, signal).then(() => {
      this.#isStatusDue = false;
      this.#changed();
    });
  }

  get isEmpty(): boolean {
    return this.#behind.size === 0;
  }

  isTrustedByAll(root: string): boolean {
    // A cache that is stale may lack the very pods that are behind.
    return !this.#context.workloads.pods.isStale && this.#addedAt.has(root) && this.#served().length === 0;
  }

  /** Undefined while the pods are not known, and for a class with no CA of ours as long as its bundle has never changed. */
  status(): TrustStatus | undefined {
    const pods = this.#served();
    const isTracked = this.#isManaged || this.roots?.bundle.addedAt || pods.length > 0;
    const { isStale } = this.#context.workloads.pods;
    // Nothing announces that a cache is current again.
    if (isTracked && isStale) this.reportSoon();
    if (!isTracked || isStale) return undefined;
    const behind = pods
      .flat()
      .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : Number(keyOf(a) > keyOf(b))))
      .slice(0, MAX_LISTED);
    return { podsBehind: pods.length, ...(behind.length > 0 && { behind }) };
  }

  #served(): PodBehind[][] {
    return [...this.#behind.values()].filter(([first]) => first && this.roots?.serves(first.namespace));
  }

  /** Returns whether the pod's place in the list has changed. */
  #judge(key: string, pod: Pod | undefined): boolean {
    const { bundle } = this.roots ?? {};
    const before = this.#behind.get(key) ?? [];
    const credentials = pod?.finished ? [] : (pod?.credentials ?? []);
    const behind = credentials.flatMap((credential): PodBehind[] => {
      if (!pod || !bundle || credential.class !== this.#context.className) return [];
      const reason = judgeTrust(pod, credential, recordOf(pod, credential.name)?.report?.trust, bundle);
      return isBehind(reason)
        ? [{ namespace: pod.namespace, name: pod.name, credential: credential.name, reason }]
        : [];
    });
    if (behind.length > 0) this.#behind.set(key, behind);
    else this.#behind.delete(key);
    return !isDeepStrictEqual(behind, before);
  }
}
