/** Holds a request for an offer open until the answer differs from the one that the pod knows. */

import type { OfferCall } from '../../shared/contract/protocol.ts';
import { Refusal, type RefusalCode } from '../../shared/contract/refusal.ts';
import { type Holding, Shares } from '../budgets/shares.ts';
import { authenticate, type LivePod, refresh } from './authenticate.ts';
import type { ApiContext } from './context.ts';
import { decideOffer, type OfferDecision } from './offer.ts';
import { noteRenewal, noteReport } from './pod-facts.ts';
import { noteTrustReport } from './previous-release.ts';
import type { Caller } from './tokens/caller.ts';

type Answer = Pick<OfferDecision, 'version' | 'outcome'>;

interface Poll extends Holding {
  caller: Caller;
  call: OfferCall;
  stop: AbortController;
  hasPlace: boolean;
  deadline: number;
  /** The version of the last decision, and the time at which that version first appeared. */
  latest: { version: string; since: number };
  /** Why the pod has no offer, if it has none. */
  code?: RefusalCode;
}

/** Twice the credentials of a pod: a poll whose sidecar was cut off lingers until its time is up. */
const MAX_POLLS_PER_POD = 16;
/** A refusal is held back for this long, since a short wait is part of an ordinary start and needs no Event. */
const REFUSAL_HOLD_MS = 2000;
const POD_IP_HOLD_MS = 6000;
const UNWATCHED_RETRY_MS = 1000;

export class LongPolls {
  readonly #context: ApiContext;
  readonly #held: Shares<Poll>;
  readonly #perPod = new Map<string, number>();

  constructor(context: ApiContext) {
    this.#context = context;
    this.#held = new Shares(context.settings.maxPolls);
    context.signal.addEventListener('abort', () => {
      for (const { stop } of this.#held.values()) stop.abort();
    });
  }

  get size(): number {
    return this.#held.size;
  }

  waiting(): { podUid: string; code: RefusalCode }[] {
    return this.#held.values().flatMap(({ caller: { podUid }, code }) => (code ? [{ podUid, code }] : []));
  }

  /** The caller aborts `stop` when the sidecar hangs up. */
  async hold(caller: Caller, call: OfferCall, stop: AbortController): Promise<Answer> {
    const { podUid, namespace } = caller;
    const ofPod = this.#perPod.get(podUid) ?? 0;
    if (ofPod >= MAX_POLLS_PER_POD) throw new Refusal('Throttled', `the pod already holds ${MAX_POLLS_PER_POD} polls`);
    const poll: Poll = {
      caller,
      call,
      stop,
      hasPlace: false,
      deadline: performance.now() + (call.waitSeconds ?? 0) * 1000,
      latest: { version: '', since: 0 },
      drop: () => stop.abort(this.#overloaded()),
    };
    // A renewal takes a long-poll slot only if it has to wait, so a replica with no free slot still renews.
    if (!call.renewal) this.#takePlace(poll);
    this.#perPod.set(podUid, ofPod + 1);
    try {
      return await this.#wait(poll);
    } finally {
      this.#held.delete(namespace, poll);
      const left = (this.#perPod.get(podUid) ?? 1) - 1;
      if (left > 0) this.#perPod.set(podUid, left);
      else this.#perPod.delete(podUid);
    }
  }

  async #wait(poll: Poll): Promise<Answer> {
    const { cpu, signal } = this.#context;
    const { caller, call, stop } = poll;
    for (let timeIsUp = false; ; ) {
      if (stop.signal.reason instanceof Refusal) throw stop.signal.reason;
      if (signal.aborted || stop.signal.aborted) throw new Refusal('Unavailable', 'this issuer is stopping');
      const seen = await authenticate(this.#context, caller);
      const next: Answer | boolean = await cpu.run({ namespace: caller.namespace, urgent: call.renewal }, () =>
        this.#look(poll, refresh(this.#context, caller, seen), timeIsUp),
      );
      if (typeof next !== 'boolean') return next;
      timeIsUp = next;
    }
  }

  /** Answers, or waits and then says whether the time is up. It has no `await`, so no change can slip by unseen. */
  #look(poll: Poll, live: LivePod, timeIsUp: boolean): Answer | Promise<boolean> {
    const { topics, metrics } = this.#context;
    const { call } = poll;
    const decision = decideOffer(this.#context, live, call);
    const refusal = decision.outcome instanceof Refusal ? decision.outcome : undefined;
    poll.code = refusal?.code;

    const isNews = decision.version !== call.known;
    // Only once, since a poll may linger here after its sidecar has moved on, and has told another replica more.
    if (!poll.latest.version) {
      noteReport(this.#context, live.pod, call, poll.stop.signal);
      if (!isNews && !(decision.outcome instanceof Refusal))
        noteTrustReport(this.#context, live.pod, call, decision.outcome);
    }
    if (decision.version !== poll.latest.version) poll.latest = { version: decision.version, since: performance.now() };
    const answerAt = Math.min(poll.deadline, isNews ? poll.latest.since + holdTimeOf(refusal) : Infinity);
    const leftMs = timeIsUp ? 0 : answerAt - performance.now();
    if (leftMs <= 0 || !isNews) this.#record(live, call, decision);
    if (leftMs <= 0) return decision;

    this.#takePlace(poll);
    const napMs = !live.watched && refusal?.code === 'WaitingForPodIP' ? Math.min(leftMs, UNWATCHED_RETRY_MS) : leftMs;
    return topics.wait(decision.reads, napMs, poll.stop.signal, live.pod.labels).then((woken) => {
      if (woken) metrics.wakeUp();
      return !woken && napMs === leftMs;
    });
  }

  #record({ pod }: LivePod, call: OfferCall, { outcome, problems }: OfferDecision): void {
    for (const problem of problems) void this.#context.events.emit(pod, problem);
    noteRenewal(this.#context, pod, call, 'offer', outcome instanceof Refusal ? outcome : undefined);
  }

  #takePlace(poll: Poll): void {
    poll.hasPlace ||= this.#held.add(poll.caller.namespace, poll);
    if (!poll.hasPlace) throw this.#overloaded();
  }

  #overloaded(): Refusal {
    return new Refusal(
      'Overloaded',
      `this issuer holds its limit of ${this.#context.settings.maxPolls} polls: raise the Helm value issuer.replicas`,
    );
  }
}

function holdTimeOf(refusal: Refusal | undefined): number {
  if (!refusal?.waiting) return 0;
  return refusal.code === 'WaitingForPodIP' ? POD_IP_HOLD_MS : REFUSAL_HOLD_MS;
}
