import type { VerifyPort } from '../../shared/contract/sidecar-config.ts';
import { backoffMs } from '../../shared/process/clock.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { fromPem } from '../../shared/x509/pem.ts';
import type { Context } from '../context.ts';
import type { Served } from '../metrics.ts';
import type { KeyPair } from '../renewal/material.ts';
import { countedProbePauseMs, reloadGraceMs } from '../renewal/schedule.ts';
import { appAddresses, servedCertificate } from './handshake.ts';
import { PROTOCOLS } from './start-tls.ts';

type Warning = 'stale' | 'silent';

/** Longer than an app takes to start or restart. */
const SILENCE_MS = 120_000;
const MAX_PAUSE_MS = 8000;
/** The API server drops an Event after an hour, and an app can be behind for days. */
const REMINDER_MS = 20 * 60_000;

/** One for each verify-port. The metrics describe the port that is worst off. */
export function createVerifiers(context: Context): Verifier[] {
  const ports = context.config.verifyPorts ?? [];
  const all = ports.map((): Served => 'unknown');
  return ports.map(
    (target, index) =>
      new Verifier(context, target, (served) => {
        all[index] = served;
        context.metrics.served((['stale', 'unknown'] as const).find((worst) => all.includes(worst)) ?? 'current');
      }),
  );
}

/** Confirms that the app serves the published certificate on one port, and says so when it does not. */
export class Verifier {
  readonly #context: Context;
  readonly #target: VerifyPort;
  readonly #found: (served: Served) => void;
  readonly #warningFile: string;
  /** Outlives a renewal, so that an app which ignores short certificates is found out too. */
  #behindSince: number | undefined;
  #silentSince: number | undefined;
  #warnedAt = -Infinity;
  #lastFailure = '';
  #hasAnswered = false;

  constructor(context: Context, target: VerifyPort, found: (served: Served) => void) {
    this.#context = context;
    this.#target = target;
    this.#found = found;
    this.#warningFile = `warning-${target.port}`;
    found(this.#warning === 'stale' ? 'stale' : 'unknown');
  }

  /** The warning that was last sent to the issuer, and not cleared since. */
  get #warning(): Warning | undefined {
    return (this.#context.state.read(this.#warningFile) || undefined) as Warning | undefined;
  }

  /** Ends when the app serves `pair` and the issuer knows it, or when `signal` aborts. `told` ends with the reload. */
  async confirm(pair: KeyPair, told: Promise<void>, signal: AbortSignal): Promise<void> {
    const { clock, config, log } = this.#context;
    const graceMs = reloadGraceMs(pair, config);
    const { countsAsFailedLogin } = PROTOCOLS[this.#target.protocol];
    let isListening = true;
    const attempt = (): Promise<boolean> =>
      this.#check(pair, signal).catch((error) => {
        const failure = messageOf(error);
        isListening = error?.code !== 'ECONNREFUSED';
        if (failure !== this.#lastFailure && !signal.aborted) {
          // Every app is silent until it has started.
          const level = this.#hasAnswered || this.#warning ? 'warn' : 'info';
          log[level]({ port: this.#target.port, error: failure }, 'cannot confirm what the app serves');
        }
        this.#lastFailure = failure;
        return false;
      });
    // The end of the reload cuts one pause short.
    const early: Promise<void>[] = [told.catch(() => {}).then(() => void early.pop())];
    const pause = (ms: number): Promise<void> => Promise.race([clock.sleep(ms, signal), ...early]);

    if (countsAsFailedLogin) {
      // Waiting for the reload makes one handshake enough.
      this.#behindSince ??= clock.now();
      await pause(graceMs);
    }
    for (let attempts = 1, counted = 0; !signal.aborted && !(await attempt()); attempts++) {
      const isCounted = countsAsFailedLogin && isListening;
      isListening = true;
      await pause(
        isCounted ? countedProbePauseMs(++counted, graceMs) : backoffMs(attempts, 500, Math.min(graceMs, MAX_PAUSE_MS)),
      );
    }
  }

  async #check(pair: KeyPair, signal: AbortSignal): Promise<boolean> {
    const { config, clock } = this.#context;
    const served = await this.#ask(pair, signal);
    signal.throwIfAborted();
    const isCurrent = fromPem('CERTIFICATE', pair.chain)[0]?.equals(served) ?? false;
    this.#behindSince = isCurrent ? undefined : (this.#behindSince ?? clock.now());
    if (this.#behindSince === undefined || clock.now() - this.#behindSince >= reloadGraceMs(pair, config)) {
      this.#found(isCurrent ? 'current' : 'stale');
      await (isCurrent ? this.#clear(signal) : this.#warn('stale', signal));
    }
    return isCurrent;
  }

  /** A wrong port would otherwise look like an app that is never behind. */
  async #ask(pair: KeyPair, signal: AbortSignal): Promise<Buffer> {
    const { podIPs, clock } = this.#context;
    try {
      const served = await servedCertificate(appAddresses(podIPs), this.#target, pair);
      this.#silentSince = undefined;
      this.#hasAnswered = true;
      return served;
    } catch (error) {
      this.#found('unknown');
      this.#silentSince ??= clock.now();
      if (clock.now() - this.#silentSince >= SILENCE_MS) await this.#warn('silent', signal);
      throw error;
    }
  }

  async #warn(warning: Warning, signal: AbortSignal): Promise<void> {
    const { state, log, clock } = this.#context;
    if (warning === this.#warning && clock.now() - this.#warnedAt < REMINDER_MS) return;
    this.#warnedAt = -Infinity;
    // Stored before the call, so that the warning is cleared later even if the answer is lost.
    state.write(this.#warningFile, warning);
    await this.#report(warning, signal);
    this.#warnedAt = clock.now();
    if (warning === 'stale') log.warn({ port: this.#target.port }, 'the app still serves an old certificate');
  }

  async #clear(signal: AbortSignal): Promise<void> {
    if (!this.#warning) return;
    this.#warnedAt = -Infinity;
    await this.#report(undefined, signal);
    this.#context.state.write(this.#warningFile, '');
    this.#context.log.info({ port: this.#target.port }, 'the app serves the current certificate again');
  }

  #report(warning: Warning | undefined, signal: AbortSignal): Promise<void> {
    const { config, issuer } = this.#context;
    const where = { credential: config.request.credential, port: this.#target.port };
    return issuer.served({ ...where, stale: warning === 'stale', silent: warning === 'silent' }, signal);
  }
}
