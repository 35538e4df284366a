/** The one way in which podtls replaces a pod, whatever the cause, and its guards. */

import type { V1Deployment, V1Pod } from '@kubernetes/client-node';
import { ApiError, hasStatus } from '../../../kube/cluster.ts';
import { Informer } from '../../../kube/informer.ts';
import { DEPLOYMENTS, POD_CONTROLLERS, PODS } from '../../../kube/resources.ts';
import { WEBHOOK_SERVICE } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { groupBy } from '../../../shared/values/list.ts';
import { type Owner, type Pod, trimPod } from '../../cache/objects.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import { recordOf } from '../../cache/record.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { EventContent } from '../../events/reasons.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Replacement } from '../../verdict/certificate.ts';
import { lateAt, lifeOf } from '../../verdict/times.ts';
import { groupsOf, isOver, startAt, type Turn, type Wait, whyWait } from '../../verdict/turns.ts';
import { ReconcileLoop } from '../reconcile-loop.ts';
import type { HealthController } from './health.ts';
import { TurnStore } from './turn-store.ts';

export interface EvictorContext extends Runtime {
  own: OwnObjects;
  workloads: Workloads;
  events: EventRecorder;
  health: HealthController;
  /** Why a new pod like this one would get no credentials, if it would not. */
  whyNotServed(pod: V1Pod): string | undefined;
}

interface Candidate {
  pod: Pod;
  replacement: Replacement;
  groups: string[];
  dueAt: number;
}

const PASS_MS = 1000;
/** How often a blocked eviction is tried again, at the most and at the least. */
const RETRY_MS = { least: 2000, most: 30_000 };
/** A wait for another pod is routine until it has lasted this long. */
const ROUTINE_WAIT_MS = 600_000;
/** A replica that has claimed a turn evicts within the first time, or not at all. After the second, others drop its claim. */
const CLAIM_MS = 15_000;
const ABANDONED_MS = 120_000;
/** They keep the ConfigMap under its limit of 1 MiB, and one namespace from filling it. */
const MAX_TURNS = { perNamespace: 20, total: 800 };

export class Evictor {
  readonly loop = new ReconcileLoop('evictions', async () => this.#reconcile());
  readonly webhook: Informer<V1Deployment, boolean>;
  readonly #context: EvictorContext;
  readonly #turns: TurnStore;
  /** When each pod or turn may next cost a call to the API server, by the pod's UID. Infinity during such a call. */
  readonly #notBefore = new Map<string, number>();

  constructor(context: EvictorContext) {
    this.#context = context;
    this.#turns = new TurnStore(context, context.own);
    this.webhook = new Informer(context, {
      resource: DEPLOYMENTS,
      scope: { namespace: context.settings.namespace, name: WEBHOOK_SERVICE },
      trim: ({ spec, status }) => spec?.replicas !== 0 && Boolean(status?.readyReplicas),
      changed() {},
    });
  }

  /** It waits for no call about a pod, so that one namespace's slow evictions delay no other's. */
  #reconcile(): number {
    const { clock, workloads, health } = this.#context;
    const now = clock.now();
    for (const [key, time] of this.#notBefore) if (time <= now) this.#notBefore.delete(key);
    const [turns, due] = [this.#turns.read(), this.#due(now)];
    if (!workloads.pods.isStale && turns.length + due.length > 0) {
      const members = this.#members();
      const membersOf = (namespace: string, owner?: Owner): Pod[] => members.get(`${namespace} ${owner?.uid}`) ?? [];
      for (const turn of turns)
        this.#spawn(`turn ${turn.uid}`, () => this.#end(turn, membersOf(turn.namespace, turn.owner)));
      const taken = new Set<string>();
      for (const candidate of due) {
        const { pod, groups } = candidate;
        const wait =
          this.#whyNot(candidate) ?? whyWait(pod, groups, membersOf(pod.namespace, pod.owner), undefined, turns, now);
        const keys = groups.map((group) => `${pod.namespace} ${group}`);
        if (wait) this.#noteWait(candidate, wait);
        else if (
          this.#notBefore.get(pod.uid) === Infinity ||
          (!this.#notBefore.has(pod.uid) && !keys.some((key) => taken.has(key)))
        ) {
          for (const key of keys) taken.add(key);
          this.#spawn(pod.uid, () => this.#replace(candidate));
        }
      }
    }
    // Each pass looks at every pod that is to be replaced.
    return now + PASS_MS + health.replacements.size / 2;
  }

  /** Those whose time has come: first the pods that serve nobody, then those that have least time left. */
  #due(now: number): Candidate[] {
    const { health, workloads } = this.#context;
    const facts = workloads.facts();
    const sizes = new Map<string, number>();
    const all = [...health.replacements.values()].map(({ pod, replacements }) => {
      const groups = groupsOf(
        pod,
        facts.selectingServices(pod).map(({ name }) => name),
      );
      const keys = groups.map((group) => `${pod.namespace} ${group}`);
      for (const key of keys) sizes.set(key, (sizes.get(key) ?? 0) + 1);
      return { pod, replacements, groups, keys };
    });
    const due = all.flatMap(({ pod, replacements, groups, keys }) => {
      const pods = Math.max(...keys.map((key) => sizes.get(key) ?? 1));
      const started = replacements
        .map((replacement) => ({ pod, replacement, groups, dueAt: startAt(pod, replacement, pods) }))
        .filter(({ dueAt }) => dueAt <= now);
      const ready = started.find(({ replacement }) => !replacement.tryPorts);
      for (const {
        replacement: { credential, tryPorts },
      } of ready ? [] : started)
        health.note(pod, credential, { tryPorts });
      return ready ?? [];
    });
    const isReady = ({ pod }: Candidate): number => Number(pod.readySince !== undefined);
    const expiry = ({ replacement }: Candidate): number => replacement.held?.notAfter ?? Number.MAX_SAFE_INTEGER;
    return due.sort((a, b) => isReady(a) - isReady(b) || expiry(a) - expiry(b) || (a.pod.name < b.pod.name ? 1 : -1));
  }

  /** A pod is evicted only while a better one can take its place. */
  #whyNot({ pod }: Candidate): Wait | undefined {
    const { own, settings } = this.#context;
    const registration = own.webhookConfigurations.get(settings.webhookConfiguration);
    const isReady = !this.webhook.isStale && this.webhook.get(WEBHOOK_SERVICE, settings.namespace);
    if (!isReady || !registration?.webhooks?.[0]?.clientConfig.caBundle)
      return {
        cause: 'the podtls webhook is not ready, so no replacement would be admitted: see "podtls status"',
        since: 0,
      };
    const refusal = pod.record?.credentials.find((each) => each.refusal)?.refusal;
    return refusal && { cause: `a replacement would get no credentials (${refusal.code})`, since: 0 };
  }

  /** Returns the time before which it should not be tried again. */
  async #replace(candidate: Candidate): Promise<number> {
    const { clock, cluster, events } = this.#context;
    const { pod, replacement } = candidate;
    const leftMs = (replacement.held?.notAfter ?? 0) - clock.now();
    const retryMs = Math.min(Math.max(Math.abs(leftMs) / 30, RETRY_MS.least), replacement.held ? RETRY_MS.most : 4000);
    try {
      const outcome = await this.#claimTurn(candidate);
      if (outcome === 'later') return 0;
      if (outcome !== 'claimed') {
        this.#noteWait(candidate, outcome);
        return clock.now() + retryMs;
      }
      await cluster.evict(pod).catch(async (error) => {
        // After any other failure the eviction may have happened, and the turn must stand.
        if (error instanceof ApiError && error.status < 500) await this.#release(pod.uid);
        throw error;
      });
      await events.emit(pod, describeEviction(candidate));
    } catch (error) {
      // After 404 and 409 the pod has gone by itself.
      if (error instanceof ApiError && !hasStatus(error, 404, 409))
        this.#noteWait(candidate, { cause: error.message, since: 0 });
      else if (!hasStatus(error, 404, 409)) throw error;
    }
    return clock.now() + retryMs;
  }

  /** Checks every guard against the API server's present state, and then enters the eviction in the shared list. */
  async #claimTurn(candidate: Candidate): Promise<'claimed' | 'later' | Wait> {
    const { clock, cluster, events, health, whyNotServed } = this.#context;
    const { pod, groups } = candidate;
    const { namespace, name, uid, owner } = pod;
    const [live, wanted] = await events.writer.limiter.run({ namespace, urgent: true }, () =>
      Promise.all([cluster.get(PODS, pod), this.#wantedBy(namespace, owner)]),
    );
    // The verdict must rest on the pod as it is now.
    if (!live || trimPod(live).version !== pod.version) return 'later';
    const problem = whyNotServed(live);
    if (problem) return { cause: `a replacement would get no credentials: ${problem}`, since: 0 };
    const check = (turns: Turn[]): Wait | undefined => {
      const isFull =
        turns.length >= MAX_TURNS.total ||
        turns.filter((each) => each.namespace === namespace).length >= MAX_TURNS.perNamespace;
      if (isFull) return { cause: 'too many other evictions are waiting for their replacements' };
      const members = this.#members(namespace).get(`${namespace} ${owner?.uid}`) ?? [];
      return this.#whyNot(candidate) ?? whyWait(pod, groups, members, wanted, turns, clock.now());
    };
    let wait = check(this.#turns.read());
    if (wait) return wait;
    // A budget that blocks the eviction then costs no write.
    await cluster.evict(pod, { dryRun: true });
    const at = clock.now();
    const isClaimed = await this.#turns.update((turns) => {
      wait = check(turns);
      const isWanted = health.replacements.get(uid)?.pod.version === pod.version;
      return wait || !isWanted ? undefined : [...turns, { namespace, pod: name, uid, at, owner, wanted, groups }];
    });
    if (isClaimed && clock.now() - at < CLAIM_MS) return 'claimed';
    if (isClaimed) await this.#release(uid);
    return wait ?? 'later';
  }

  /** Ends a turn whose replacement is Ready, whose controller wants fewer pods by now, or that its replica has abandoned. */
  async #end(turn: Turn, members: Pod[]): Promise<number> {
    const { clock, cluster, events } = this.#context;
    const { namespace, uid, owner } = turn;
    const [now, readKey] = [clock.now(), `read ${uid}`];
    let isEnded = isOver(turn, members, turn.wanted, now);
    if (!isEnded && now - turn.at > RETRY_MS.most && !this.#notBefore.has(readKey)) {
      this.#notBefore.set(readKey, now + Math.min((now - turn.at) / 4, RETRY_MS.most));
      isEnded = await events.writer.limiter.run({ namespace }, async () => {
        if (!members.some((each) => each.uid === uid))
          return isOver(turn, members, await this.#wantedBy(namespace, owner), now);
        const live = now - turn.at > ABANDONED_MS && (await cluster.get(PODS, { namespace, name: turn.pod }));
        return Boolean(live && live.metadata?.uid === uid && !live.metadata.deletionTimestamp);
      });
    }
    if (isEnded) await this.#release(uid, turn.at);
    return 0;
  }

  async #release(uid: string, at?: number): Promise<void> {
    const isIt = (turn: Turn): boolean => turn.uid === uid && turn.at === (at ?? turn.at);
    await this.#turns.update((turns) => (turns.some(isIt) ? turns.filter((turn) => !isIt(turn)) : undefined));
  }

  /** How many pods a controller wants: 0 if it is gone, and undefined if it is of a kind that podtls cannot read. */
  async #wantedBy(namespace: string, owner: Owner | undefined): Promise<number | undefined> {
    const resource = POD_CONTROLLERS.find(({ kind }) => kind === owner?.kind);
    if (!resource || !owner) return undefined;
    const found = await this.#context.cluster.get(resource, { namespace, name: owner.name });
    if (found?.metadata?.uid !== owner.uid || found.metadata.deletionTimestamp) return 0;
    return found.spec?.replicas ?? found.status?.desiredNumberScheduled;
  }

  /** A routine wait for another pod makes a pod unhealthy only when it is late. */
  #noteWait({ pod, replacement, dueAt }: Candidate, { cause, since }: Wait): void {
    const { clock, health } = this.#context;
    const { credential, held } = replacement;
    const now = clock.now();
    const waitedMs = now - (since ?? (held ? dueAt : now));
    const isLate = held !== undefined && now >= lateAt(held);
    const isShown = recordOf(pod, credential)?.evictionBlocked !== undefined;
    if (isShown || isLate || waitedMs > Math.min(ROUTINE_WAIT_MS, held ? Math.max(lifeOf(held), 60_000) : Infinity))
      health.note(pod, credential, { evictionBlocked: cause });
  }

  /** The pods that neither terminate nor have finished, by namespace and controller. */
  #members(namespace?: string): Map<string, Pod[]> {
    const isMember = (pod: Pod): boolean =>
      !pod.terminating && !pod.finished && pod.namespace === (namespace ?? pod.namespace);
    return groupBy(
      this.#context.workloads.pods.values().filter(isMember),
      (pod) => `${pod.namespace} ${pod.owner?.uid}`,
    );
  }

  /** Runs `work` unless it is under way or must wait. `work` returns the time before which it should not run again. */
  #spawn(key: string, work: () => Promise<number>): void {
    const { clock, log, replicaProblems, signal } = this.#context;
    if (this.#notBefore.has(key)) return;
    this.#notBefore.set(key, Infinity);
    const failed = (error: unknown): number => {
      if (!signal.aborted && !(error instanceof Refusal)) {
        log.warn({ error: messageOf(error) }, 'an eviction failed, and will be retried');
        replicaProblems.set('ReconcileFailing', 'evictions', `evictions fail: ${messageOf(error)}`);
      }
      return clock.now() + RETRY_MS.least;
    };
    void work()
      .catch(failed)
      .then((time) => this.#notBefore.set(key, time));
  }
}

function describeEviction({ pod, replacement: { cause, credential } }: Candidate): EventContent {
  if (cause === 'renewal') {
    const message = `evicted, since the certificate that the app holds (credential "${credential}") expires soon`;
    return { reason: 'EvictedForRenewal', message };
  }
  const className = pod.credentials.find(({ name }) => name === credential)?.class;
  const message = `evicted, so that the app starts with the newest root of class ${className} (credential "${credential}")`;
  return { reason: 'EvictedForTrust', message };
}
