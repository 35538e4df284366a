/** Keeps one credential current: ask, obtain, publish, and again, for as long as the pod lives. */

import { type CredentialQuery, MAX_WAIT_SECONDS, type Offer } from '../../shared/contract/protocol.ts';
import { childController } from '../../shared/process/abort.ts';
import { sleepUntil } from '../../shared/process/waiting.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { Refused } from '../client/issuer.ts';
import { Silence, type Timeouts } from '../client/timeouts.ts';
import type { Context } from '../context.ts';
import { STATUS_FILE } from '../files/record.ts';
import type { TlsProxy } from '../proxy/proxy.ts';
import { CredentialFiles } from './credential-files.ts';
import { expiryOf } from './material.ts';
import { type Plan, planFor } from './plan.ts';
import {
  earlyIssueBudget,
  type Failures,
  leaveDelayMs,
  nextRenewal,
  pollBudget,
  retryDelayMs,
  type TimeLeft,
  timeoutsFor,
} from './schedule.ts';

/** Lets the issuer end a poll that lasts until renewal, since breaking it off would cost the connection. */
const POLL_SLACK_MS = 1000;

export class CredentialManager {
  readonly #context: Context;
  readonly #files: CredentialFiles;
  readonly #proxy: TlsProxy | undefined;
  readonly #earlyIssues = earlyIssueBudget();
  readonly #polls = pollBudget();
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
    this.#files = new CredentialFiles(context, proxy, () => this.#call?.abort());
  }

  /** Ends only when the sidecar stops. No outage or refusal makes it throw. */
  async run(): Promise<void> {
    const { clock, state, signal } = this.#context;
    state.write(STATUS_FILE, '');
    this.#files.restore();
    void this.#files.watch();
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
    return retryDelayMs(++this.#failures.count, this.#timeLeft(), refusal?.retryAfterMs);
  }

  async #advance(): Promise<void> {
    const { clock, signal } = this.#context;
    // With no files the app cannot start, so a port that cannot be opened shows as the start's reason to wait.
    if (!this.#files.werePublished) await this.#proxy?.listen();
    if (!this.#offer || this.#untilRenewal() > 0) await this.#poll();
    if (this.#offer) this.#proxy?.offered(this.#offer);
    const plan = this.#offer && planFor(this.#offer, this.#files.material, clock.now());
    const isEarly = plan?.fetches && this.#files.material && this.#untilRenewal() > 0;
    const pause = isEarly ? this.#earlyIssues.take(clock.now()) : 0;
    if (pause > 0) {
      await clock.sleep(Math.min(pause, this.#untilRenewal()), signal);
      this.#offer = this.#known = undefined;
      return;
    }
    if (plan) await this.#carryOut(plan);
    if (this.#offer) this.#files.offered(this.#offer);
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
          { ...this.#ask(), known: this.#known, waitSeconds, ...this.#files.forPoll() },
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
    const { config, issuer, clock, metrics, signal } = this.#context;
    const material = await plan.carryOut({
      keyType: config.keyType,
      clock,
      fetch: (csrs) => issuer.credential({ ...this.#ask(), csrs }, signal, this.#timeouts()),
    });
    signal.throwIfAborted();
    const isRenewal = this.#files.werePublished && plan.fetches;
    this.#files.publish(material);
    if (isRenewal) metrics.renewal('success');
  }

  #report(error: unknown): void {
    const wasRenewing = this.#files.werePublished && (!this.#files.material || this.#untilRenewal() <= 0);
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
    return { request: this.#context.config.request, podIPs: this.#context.podIPs, renewal: this.#files.werePublished };
  }

  #timeouts(): Timeouts {
    return timeoutsFor(this.#files.material, this.#context.clock.now(), this.#failures);
  }

  #timeLeft(): TimeLeft | undefined {
    const { material } = this.#files;
    if (!material) return undefined;
    return { untilRenewalMs: this.#untilRenewal(), untilExpiryMs: expiryOf(material) - this.#context.clock.now() };
  }

  #untilRenewal(): number {
    return nextRenewal(this.#files.material) - this.#context.clock.now();
  }
}
