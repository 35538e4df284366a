/** Keeps one credential current: ask, obtain, publish, and again, for as long as the pod lives. */

import { type CredentialQuery, MAX_WAIT_SECONDS, type Offer } from '../../shared/contract/protocol.ts';
import { childController } from '../../shared/process/abort.ts';
import { sleepUntil } from '../../shared/process/waiting.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { Reloader } from '../app/reloader.ts';
import { TrustTracker } from '../app/trust/tracker.ts';
import { Refused } from '../client/issuer.ts';
import { Silence, type Timeouts } from '../client/timeouts.ts';
import type { Context } from '../context.ts';
import { Publisher } from '../files/publisher.ts';
import { isServable, type Published, readPublished, STATUS_FILE } from '../files/record.ts';
import { collectGarbage } from '../garbage.ts';
import type { TlsProxy } from '../proxy/proxy.ts';
import { expiryOf } from './material.ts';
import { type Plan, planFor } from './plan.ts';
import {
  earlyIssueBudget,
  type Failures,
  leaveDelayMs,
  nextRenewal,
  pollBudget,
  retryDelayMs,
  timeoutsFor,
} from './schedule.ts';

/** Lets the issuer end a poll that lasts until renewal, since breaking it off would cost the connection. */
const POLL_SLACK_MS = 1000;

export class CredentialManager {
  readonly #context: Context;
  readonly #publisher: Publisher;
  readonly #app: Reloader;
  readonly #trust: TrustTracker;
  readonly #proxy: TlsProxy | undefined;
  readonly #earlyIssues = earlyIssueBudget();
  readonly #polls = pollBudget();
  /** The current files, if they are intact and valid. */
  #held: Published | undefined;
  #everPublished = false;
  #offer: Offer | undefined;
  /** The version of the issuer's last answer, whether an offer or a refusal. */
  #known: string | undefined;
  #problem = '';
  #failures: Failures = { count: 0, silence: false };
  /** The poll that is open. */
  #call: AbortController | undefined;

  constructor(context: Context, proxy?: TlsProxy) {
    this.#context = context;
    this.#proxy = proxy;
    this.#publisher = new Publisher(context);
    // A poll carries the report, so a new report needs a new poll.
    this.#trust = new TrustTracker(context, () => this.#call?.abort());
    this.#app = new Reloader(context, () => this.#trust.reloaded());
  }

  /** Ends only when the sidecar stops. No outage or refusal makes it throw. */
  async run(): Promise<void> {
    const { clock, signal } = this.#context;
    this.#restore();
    while (!signal.aborted) {
      try {
        await this.#advance();
        this.#failures = { count: 0, silence: false };
      } catch (error) {
        if (signal.aborted) return;
        const pause = this.#recoverFrom(error);
        if (pause > 0) await clock.sleep(pause, signal);
      }
    }
  }

  /** Gives the pause before the next call. */
  #recoverFrom(error: unknown): number {
    const refusal = error instanceof Refused ? error : undefined;
    this.#offer = undefined;
    this.#known = refusal?.body.version;
    if (error instanceof Silence && this.#failures.count === 0) {
      this.#failures = { count: 1, silence: true };
      this.#context.log.warn({ reason: error.message }, 'leaving a replica');
      return leaveDelayMs(this.#untilRenewal());
    }
    this.#report(error);
    // The next poll waits for such a refusal to change, so it needs no pause.
    if (this.#known) return 0;
    const pause = retryDelayMs(++this.#failures.count, this.#held && this.#untilRenewal());
    return Math.max(pause, refusal?.retryAfterMs ?? 0);
  }

  #restore(): void {
    const { config, state, podIPs, clock, log, metrics } = this.#context;
    state.write(STATUS_FILE, '');
    this.#publisher.prune();
    const found = readPublished(config.directory, state);
    if (!found) return;
    this.#everPublished = true;
    this.#held = isServable(found, config.directory, podIPs, clock.now()) ? found : undefined;
    log.info({ kept: this.#held !== undefined }, 'found files from before a restart');
    metrics.published(found.material);
    this.#trust.published(found.material.trust);
    if (!this.#held) return;
    this.#proxy?.serve(this.#held.material);
    this.#app.changed(this.#held);
  }

  async #advance(): Promise<void> {
    const { clock, signal } = this.#context;
    // With no files the app cannot start, so a port that cannot be opened shows as the start's reason to wait.
    if (!this.#everPublished) await this.#proxy?.listen();
    if (!this.#offer || this.#untilRenewal() > 0) await this.#poll();
    if (this.#offer) this.#proxy?.offered(this.#offer);
    const plan = this.#offer && planFor(this.#offer, this.#held?.material, clock.now());
    const isEarly = plan?.fetches && this.#held && this.#untilRenewal() > 0;
    const pause = isEarly ? this.#earlyIssues.take(clock.now()) : 0;
    if (pause > 0) {
      await clock.sleep(Math.min(pause, this.#untilRenewal()), signal);
      this.#offer = this.#known = undefined;
      return;
    }
    if (plan) await this.#carryOut(plan);
    if (this.#offer && this.#held) this.#trust.offered(this.#offer, this.#held.material);
    this.#setProblem('');
  }

  /** Waits for the issuer's answer to change, but not past the next renewal. */
  async #poll(): Promise<void> {
    const { issuer, clock, signal } = this.#context;
    for (
      let pause = this.#polls.take(clock.now());
      pause > 0 && !signal.aborted;
      pause = this.#polls.take(clock.now())
    ) {
      await clock.sleep(pause, signal);
    }
    const untilRenewal = this.#offer ? this.#untilRenewal() : Infinity;
    const waitSeconds = Math.min(Math.max(untilRenewal, 0) / 1000, MAX_WAIT_SECONDS);
    const call = childController(signal);
    this.#call = call;
    void sleepUntil(clock.now() + untilRenewal + POLL_SLACK_MS, clock, call.signal).then(() => call.abort());
    try {
      this.#offer =
        (await issuer.offer(
          { ...this.#ask(), known: this.#known, waitSeconds, trust: this.#trust.report() },
          call.signal,
          this.#timeouts(),
        )) ?? this.#offer;
      this.#known = this.#offer?.version;
    } catch (error) {
      if (!call.signal.aborted || signal.aborted) throw error;
    } finally {
      call.abort();
    }
  }

  async #carryOut(plan: Plan): Promise<void> {
    const { config, issuer, clock, log, metrics, signal } = this.#context;
    const material = await plan.carryOut({
      keyType: config.keyType,
      clock,
      fetch: (csrs) => issuer.credential({ ...this.#ask(), csrs }, signal, this.#timeouts()),
    });
    signal.throwIfAborted();
    this.#held = this.#publisher.publish(material, this.#held);
    this.#proxy?.serve(material);
    this.#trust.published(material.trust);
    if (this.#everPublished && plan.fetches) metrics.renewal('success');
    this.#everPublished = true;
    const end = expiryOf(material);
    metrics.published(material);
    log.info(
      { certificates: material.pairs.length, notAfter: Number.isFinite(end) ? new Date(end) : undefined },
      'files published',
    );
    this.#app.changed(this.#held);
    this.#context.published?.();
    collectGarbage();
  }

  #report(error: unknown): void {
    const wasRenewing = this.#everPublished && (!this.#held || this.#untilRenewal() <= 0);
    if (wasRenewing) this.#context.metrics.renewal('failure');
    this.#setProblem(messageOf(error));
  }

  #setProblem(problem: string): void {
    if (problem === this.#problem) return;
    this.#problem = problem;
    const { state, log } = this.#context;
    if (problem) log.warn({ reason: problem }, 'waiting');
    try {
      state.write(STATUS_FILE, problem);
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'cannot store the reason for the startup probe');
    }
  }

  #ask(): CredentialQuery {
    return { request: this.#context.config.request, podIPs: this.#context.podIPs, renewal: this.#everPublished };
  }

  #timeouts(): Timeouts {
    return timeoutsFor(this.#held?.material, this.#context.clock.now(), this.#failures);
  }

  #untilRenewal(): number {
    return nextRenewal(this.#held?.material) - this.#context.clock.now();
  }
}
