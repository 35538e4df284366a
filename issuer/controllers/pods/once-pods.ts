/** Looks after pods with `podtls.io/mode: once`, which have no sidecar to report a wait or an expiry. */

import { ApiError, hasStatus } from '../../../kube/cluster.ts';
import { annotationKey } from '../../../shared/annotations/credential.ts';
import { SIDECAR_NAME } from '../../../shared/contract/names.ts';
import type { OnceProgress } from '../../../shared/contract/once.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { RateLimiter } from '../../budgets/rate-limiter.ts';
import type { Pod, PodCredential } from '../../cache/objects.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import { isOptedIn } from '../../policy/opt-in.ts';
import type { Runtime } from '../../runtime/runtime.ts';

const PASS_MS = 1000;
/** Longer than an ordinary start under a low CPU limit. */
const WARN_AFTER_MS = 15_000;
/** A disruption budget opens and closes as replicas come back, and the certificate expires soon. */
const EVICTION_RETRY_MS = 4000;
const EVICTIONS_PER_NAMESPACE = { burst: 20, perSecond: 2 };

export class OncePods {
  readonly #runtime: Runtime;
  readonly #workloads: Workloads;
  readonly #events: EventRecorder;
  readonly #limiter: RateLimiter;
  /** When the eviction of each pod that is due was last tried, by UID. */
  #triedAt = new Map<string, number>();

  constructor(runtime: Runtime, workloads: Workloads, events: EventRecorder) {
    this.#runtime = runtime;
    this.#workloads = workloads;
    this.#events = events;
    this.#limiter = new RateLimiter(runtime.clock, EVICTIONS_PER_NAMESPACE);
  }

  /** It waits for no call, so that one namespace's slow evictions delay no other's. */
  async reconcile(): Promise<number> {
    const now = this.#runtime.clock.now();
    const toEvict: { pod: Pod; credential: PodCredential; triedAt: number }[] = [];
    for (const pod of this.#workloads.pods.values()) {
      if (!pod.once || !this.#isServed(pod)) continue;
      const { runningSince = Infinity } = pod.once;
      if (now - runningSince > WARN_AFTER_MS) this.#warnOfWait(pod);
      const due = pod.credentials.filter(({ name }) => now >= dueAt(pod, name));
      const credential = this.#runtime.settings.eviction && due.find(({ evictsForRenewal }) => evictsForRenewal);
      if (credential) toEvict.push({ pod, credential, triedAt: this.#triedAt.get(pod.uid) ?? 0 });
      else for (const each of due) this.#warnOfExpiry(pod, each);
    }

    this.#triedAt = new Map();
    for (const { pod, credential, triedAt } of toEvict.sort((a, b) => a.triedAt - b.triedAt)) {
      const tries = now - triedAt >= EVICTION_RETRY_MS && this.#limiter.allows(pod.namespace);
      this.#triedAt.set(pod.uid, tries ? now : triedAt);
      if (tries) void this.#evict(pod, credential);
    }
    this.#limiter.dropFull();
    return now + PASS_MS;
  }

  #isServed({ namespace, finished, terminating }: Pod): boolean {
    const stored = this.#workloads.namespaces.get(namespace);
    return !finished && !terminating && stored !== undefined && isOptedIn(stored, this.#runtime.settings.namespace);
  }

  #warnOfWait(pod: Pod): void {
    void this.#events.emit(pod, {
      reason: 'InitContainerWaiting',
      message: `container ${SIDECAR_NAME} is still waiting for its files, and its log says why. If no other Event does, it cannot reach the issuer: check that NetworkPolicies and any mesh let it`,
    });
  }

  #warnOfExpiry(pod: Pod, { name, evictsForRenewal }: PodCredential): void {
    const fix = evictsForRenewal
      ? 'set the Helm value eviction.enabled'
      : `raise ${annotationKey(name, 'lifetime')}, set ${annotationKey(name, 'reload')} to evict, or remove the mode`;
    const expiry = timestamp(pod.once?.written?.expiries.get(name) ?? 0);
    void this.#events.emit(pod, {
      reason: 'CertificateExpiring',
      message: `credential "${name}" expires at ${expiry}, and with podtls.io/mode: once nothing renews it: replace the pod. For later pods, ${fix}`,
    });
  }

  async #evict(pod: Pod, { name }: PodCredential): Promise<void> {
    try {
      await this.#runtime.cluster.evict(pod);
      await this.#events.emit(pod, {
        reason: 'EvictedForRenewal',
        message: `evicted, since the certificate that the app started with (credential "${name}") expires soon`,
      });
    } catch (error) {
      // The pod has gone by itself.
      if (hasStatus(error, 404, 409)) return;
      const cause = error instanceof ApiError ? error.message : 'the API server does not answer';
      await this.#events.emit(pod, {
        reason: 'EvictionBlocked',
        message: `the pod must be replaced before its certificate expires, and the eviction will be tried again: ${cause}`,
      });
    }
  }
}

/** Between 67% and 81% of the certificate's time, as for a sidecar. The UID spreads a workload's pods, alike on every replica. */
function dueAt({ uid, once }: { uid: string; once?: OnceProgress }, credential: string): number {
  const notAfter = once?.written?.expiries.get(credential);
  if (!once?.written || notAfter === undefined) return Infinity;
  const spread = (Number.parseInt(uid.slice(0, 2), 16) || 0) / 256;
  return once.written.at + (notAfter - once.written.at) * (2 / 3 + spread / 7);
}
