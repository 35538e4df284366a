/**
 * Keeps the verdict on each pod current. Every replica judges every pod, so a pod that reaches none of them is judged too.
 * A write is a compare-and-swap, so one replica makes each change, and that one records its Events.
 */

import { isDeepStrictEqual } from 'node:util';
import { ApiError, hasStatus, keyOf } from '../../../kube/cluster.ts';
import { isExemptNamespace, RECORD_ANNOTATION, SIDECAR_NAME } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { RateLimiter } from '../../budgets/rate-limiter.ts';
import type { Pod } from '../../cache/objects.ts';
import { type CredentialFacts, recordOf } from '../../cache/record.ts';
import type { Workloads } from '../../cache/workloads.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import { digest } from '../../runtime/digest.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Replacement } from '../../verdict/certificate.ts';
import type { ClassRoots } from '../../verdict/credential.ts';
import { eventsBetween, judgePod, type PodVerdict } from '../../verdict/pod.ts';
import { ReconcileLoop } from '../reconcile-loop.ts';
import { addNews, type News, withoutOlderReport } from './news.ts';

export interface HealthContext extends Runtime {
  workloads: Workloads;
  events: EventRecorder;
  rootsOf(className: string): ClassRoots | undefined;
}

interface Tracked {
  pod: Pod;
  /** When to judge it again. */
  dueAt: number;
  /** By credential. */
  news?: Map<string, News>;
  /** When to store a verdict that has changed with no news. */
  storeAt?: number;
  /** The version of the pod that was last sent a write, and until when it gets no other. */
  writtenOver?: { version: string; until: number };
  /** This replica's last write: a digest of the record, when it was made, and how often in a row it had been made before. */
  written?: { record: string; at: number; repeats: number };
}

const PASS_MS = 500;
/** After this much work in a pass, the pods' calls get a turn. */
const SLICE_MS = 10;
const RESYNC_MS = 300_000;
/** A poll repeats its report every minute, so news that could not be stored by then is dropped before it is out of date. */
const NEWS_MS = 90_000;
/** A pod without a record is left without one for this long after its start, unless it has failed. */
const FIRST_REPORT_MS = 90_000;
/** Longer than an ordinary start under a low CPU limit. */
const ONCE_START_MS = 15_000;
const RETRY_MS = 5000;
/** How long the watch gets to bring a write back. One that has changed nothing never comes back. */
const WATCH_MS = 30_000;
const REPEAT_MS = { first: 2000, most: 3_600_000 };
const WRITES_PER_POD = { burst: 10, perSecond: 0.5 };

export class HealthController {
  readonly loop = new ReconcileLoop('health', async () => this.#reconcile());
  /** The pods that are to be replaced, by UID. */
  readonly replacements = new Map<string, { pod: Pod; replacements: Replacement[] }>();
  readonly #context: HealthContext;
  readonly #tracked = new Map<string, Tracked>();
  readonly #limiter: RateLimiter;

  constructor(context: HealthContext) {
    this.#context = context;
    this.#limiter = new RateLimiter(context.clock, WRITES_PER_POD);
  }

  podChanged(now: Pod | undefined, before: Pod | undefined): void {
    const isJudged =
      now &&
      now.credentials.length > 0 &&
      !now.finished &&
      !now.terminating &&
      !isExemptNamespace(now.namespace, this.#context.settings.namespace);
    if (before) this.replacements.delete(before.uid);
    if (before && (!isJudged || before.uid !== now.uid)) this.#tracked.delete(before.uid);
    if (!isJudged) return;
    const tracked: Tracked = Object.assign(this.#tracked.get(now.uid) ?? {}, { pod: now, dueAt: 0 });
    for (const [name, news] of tracked.news ?? []) {
      const left = withoutOlderReport(news, recordOf(before ?? {}, name), recordOf(now, name));
      if (left) tracked.news?.set(name, left);
      else tracked.news?.delete(name);
    }
    this.#tracked.set(now.uid, tracked);
    this.loop.wake();
  }

  /** Called when something has changed that the verdict on each pod of a class depends on. */
  classChanged(className: string): void {
    for (const tracked of this.#tracked.values())
      if (tracked.pod.credentials.some((each) => each.class === className)) tracked.dueAt = 0;
    this.loop.wake();
  }

  /** What is known about a credential, stored or not. */
  factsOf(pod: Pod, credential: string): CredentialFacts {
    return { ...recordOf(pod, credential), ...this.#tracked.get(pod.uid)?.news?.get(credential)?.facts };
  }

  /** Has the record take these facts, after `delayMs` unless newer ones come first. */
  note({ uid }: Pod, credential: string, facts: CredentialFacts, delayMs = 0): void {
    const tracked = this.#tracked.get(uid);
    if (!tracked?.pod.credentials.some(({ name }) => name === credential)) return;
    const stored = recordOf(tracked.pod, credential) ?? {};
    const news = addNews(tracked.news?.get(credential), facts, stored, this.#context.clock.now(), delayMs);
    if (!news) return;
    tracked.news = (tracked.news ?? new Map()).set(credential, news);
    tracked.dueAt = 0;
    this.loop.wake();
  }

  /** Forgets a report that is not stored yet. `report` is what `factsOf` gave, and a later one stays. */
  withdraw({ uid }: Pod, credential: string, report: CredentialFacts['report']): void {
    const news = this.#tracked.get(uid)?.news;
    const entry = news?.get(credential);
    if (!entry || entry.facts.report !== report) return;
    delete entry.facts.report;
    delete entry.facts.reportedAt;
    if (Object.keys(entry.facts).length === 0) news?.delete(credential);
  }

  #reconcile(): number {
    const { clock, workloads } = this.#context;
    const [now, began] = [clock.now(), performance.now()];
    if (workloads.pods.isStale) return now + PASS_MS;
    for (const tracked of this.#tracked.values()) {
      if (tracked.dueAt > now) continue;
      tracked.dueAt = Math.min(this.#judge(tracked, now), now + RESYNC_MS);
      // It goes to the back, so that pods which change all the time cannot keep the others waiting.
      this.#tracked.delete(tracked.pod.uid);
      this.#tracked.set(tracked.pod.uid, tracked);
      if (performance.now() - began > SLICE_MS) return now;
    }
    return now + PASS_MS;
  }

  dropOld(): void {
    this.#limiter.dropFull();
  }

  /** Returns the time at which to judge the pod again. */
  #judge(tracked: Tracked, now: number): number {
    const { settings, rootsOf } = this.#context;
    const { pod, news } = tracked;
    for (const [name, { storeAt }] of news ?? []) if (now > storeAt + NEWS_MS) news?.delete(name);
    const verdict = judgePod(pod, {
      now,
      mayEvict: settings.eviction,
      rootsOf,
      newsOf: (name) => news?.get(name)?.facts,
    });
    const { record, condition, replacements, nextChangeAt } = verdict;
    if (replacements.length > 0) this.replacements.set(pod.uid, { pod, replacements });
    else this.replacements.delete(pod.uid);

    if (isDeepStrictEqual(record, pod.record) && isDeepStrictEqual(condition, pod.health)) {
      tracked.news = tracked.storeAt = undefined;
      return nextChangeAt;
    }
    const storeAt = Math.max(this.#storeTime(tracked, verdict, now), repeatTime(tracked, verdict));
    if (storeAt > now) return Math.min(storeAt, nextChangeAt, this.#watchOnceStart(pod, now));
    const isWritten = tracked.writtenOver?.version === pod.version && now < tracked.writtenOver.until;
    if (!isWritten && this.#limiter.allows(pod.uid)) void this.#write(tracked, verdict);
    return now + 1000;
  }

  #storeTime(tracked: Tracked, { condition }: PodVerdict, now: number): number {
    const { pod, news } = tracked;
    const newsAt = Math.min(...[...(news?.values() ?? [])].map(({ storeAt }) => storeAt));
    const hasFailed = condition.status === 'False' && pod.health?.status !== 'False';
    // Every app lacks a new root until it has reloaded, so that failure waits as long as the sidecar asks.
    if (Number.isFinite(newsAt) && (!hasFailed || condition.reason === 'TrustStale')) return newsAt;
    // Nothing is written on the way to a first certificate.
    if (!pod.record && !pod.hasStarted && !Number.isFinite(newsAt)) return Infinity;
    if (!pod.record && !pod.once && !hasFailed) {
      const startedAt = Math.min(...pod.credentials.map(({ appStartedAt = pod.createdAt }) => appStartedAt));
      if (now < startedAt + FIRST_REPORT_MS) return startedAt + FIRST_REPORT_MS;
    }
    // Every replica sees this change. A random wait lets one of them write it, and lets a lagging cache catch up.
    tracked.storeAt ??= now + 300 + Math.random() * 1200;
    return Math.min(tracked.storeAt, newsAt);
  }

  async #write(tracked: Tracked, { record, condition }: PodVerdict): Promise<void> {
    const { clock, cluster, events, log, replicaProblems, signal } = this.#context;
    const { pod } = tracked;
    const news = [...(tracked.news ?? [])];
    const writtenOver = { version: pod.version, until: Infinity };
    tracked.writtenOver = writtenOver;
    try {
      await events.writer.limiter.run({ namespace: pod.namespace, signal }, async () => {
        // The pod may have changed during a long wait in the namespace's queue.
        if (tracked.pod.version !== pod.version) throw new ApiError(409, 'the pod has changed');
        await cluster.patchStatus(pod, { [RECORD_ANNOTATION]: JSON.stringify(record) }, condition);
      });
    } catch (error) {
      // After 404 and 409 the watch brings the newer pod.
      if (hasStatus(error, 404, 409) || signal.aborted) return;
      writtenOver.until = clock.now() + RETRY_MS;
      if (!(error instanceof Refusal)) {
        const message = `the verdict on pod ${keyOf(pod)} cannot be written: ${messageOf(error)}`;
        log.warn(
          { namespace: pod.namespace, pod: pod.name, error: messageOf(error) },
          'cannot write the verdict on a pod',
        );
        // A pod whose own annotations leave no room for the record is its namespace's problem, and not the replica's.
        if (!hasStatus(error, 413, 422))
          replicaProblems.set('ReconcileFailing', `verdicts in ${pod.namespace}`, message);
      }
      return;
    }
    writtenOver.until = clock.now() + WATCH_MS;
    replicaProblems.set('ReconcileFailing', `verdicts in ${pod.namespace}`, undefined);
    tracked.storeAt = undefined;
    const written = digest(JSON.stringify(record));
    const repeats = tracked.written?.record === written ? tracked.written.repeats + 1 : 0;
    tracked.written = { record: written, at: clock.now(), repeats };
    for (const [name, entry] of news)
      if (tracked.news?.get(name) === entry && tracked.pod !== pod) tracked.news.delete(name);
    for (const { slot, content } of eventsBetween(pod, record)) {
      if (slot) await events.setState(pod, slot, content);
      else if (content) await events.emit(pod, content);
    }
  }

  /** A pod with `mode: once` has no startup probe to say that it waits. Returns the time at which to look again. */
  #watchOnceStart(pod: Pod, now: number): number {
    const warnAt = (pod.once?.runningSince ?? Infinity) + ONCE_START_MS;
    if (now < warnAt) return warnAt;
    void this.#context.events.emit(pod, {
      reason: 'InitContainerWaiting',
      message: `container ${SIDECAR_NAME} is still waiting for its files, and its log says why. If no other Event does, it cannot reach the issuer: check that NetworkPolicies and any mesh let it`,
    });
    return Infinity;
  }
}

/**
 * Replicas can disagree, as when only one has seen an imported root arrive, or while they are of different releases. Each
 * then restores its verdict ever more slowly. A report, and the news that a pod has failed, never wait.
 */
function repeatTime({ pod, news, written }: Tracked, { record, condition }: PodVerdict): number {
  const hasReport = [...(news?.values() ?? [])].some(({ facts }) => facts.report);
  const isWorse = condition.status !== 'True' && (pod.health?.status ?? 'True') === 'True';
  if (!written || hasReport || isWorse || written.record !== digest(JSON.stringify(record))) return 0;
  return written.at + Math.min(REPEAT_MS.first * 2 ** written.repeats, REPEAT_MS.most);
}
