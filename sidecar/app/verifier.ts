import { messageOf } from '../../shared/errors.ts';
import type { VerifyPort } from '../../shared/sidecar-config.ts';
import { fromPem } from '../../shared/x509/pem.ts';
import type { Context } from '../context.ts';
import type { KeyPair } from '../material.ts';
import { reloadGraceMs } from '../schedule.ts';
import { keepTrying } from '../tasks.ts';
import { servedCertificate } from './handshake.ts';

const STALE_NOTE = 'reported-stale';
const MAX_PAUSE_MS = 8000;
/** The API server drops an Event after an hour, and an app can be behind for days. */
const REMINDER_MS = 20 * 60_000;

/** Confirms that the app serves the published certificate, and says so when it does not. */
export class Verifier {
  readonly #context: Context;
  readonly #target: VerifyPort;
  /** Outlives a renewal, so that an app which ignores short certificates is found out too. */
  #behindSince: number | undefined;
  #warnedAt = -Infinity;
  #lastFailure = '';

  constructor(context: Context, target: VerifyPort) {
    this.#context = context;
    this.#target = target;
  }

  /** Whether the issuer may hold a warning that the app is behind. */
  get isStale(): boolean {
    return this.#context.notes.read(STALE_NOTE) === 'true';
  }

  /** Ends when the app serves `pair` and the issuer knows it, or when `signal` aborts. */
  confirm(pair: KeyPair, signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#context;
    const attempt = (): Promise<boolean> =>
      this.#check(pair, signal).catch((error) => {
        const failure = messageOf(error);
        if (failure !== this.#lastFailure && !signal.aborted) {
          log.warn({ port: this.#target.port, error: failure }, 'cannot confirm what the app serves');
        }
        this.#lastFailure = failure;
        return false;
      });
    return keepTrying(attempt, Math.min(reloadGraceMs(pair), MAX_PAUSE_MS), clock, signal);
  }

  async #check(pair: KeyPair, signal: AbortSignal): Promise<boolean> {
    const { podIPs, clock } = this.#context;
    const served = await servedCertificate(['127.0.0.1', ...podIPs, '::1'], this.#target, pair);
    signal.throwIfAborted();
    const isCurrent = fromPem('CERTIFICATE', pair.chain)[0]?.equals(served) ?? false;
    this.#behindSince = isCurrent ? undefined : (this.#behindSince ?? clock.now());
    if (this.#behindSince === undefined || clock.now() - this.#behindSince >= reloadGraceMs(pair)) {
      await this.#report(!isCurrent, signal);
    }
    return isCurrent;
  }

  async #report(stale: boolean, signal: AbortSignal): Promise<void> {
    const { config, issuer, notes, metrics, log, clock } = this.#context;
    metrics.stale(stale);
    if (!stale) this.#warnedAt = -Infinity;
    if (stale ? clock.now() - this.#warnedAt < REMINDER_MS : !this.isStale) return;
    // Noted before the call: a warning whose answer is lost must still be cleared later.
    notes.write(STALE_NOTE, 'true');
    const { port } = this.#target;
    await issuer.served({ credential: config.request.credential, port, stale }, signal);
    if (stale) {
      this.#warnedAt = clock.now();
      log.warn({ port }, 'the app still serves an old certificate');
    } else {
      notes.write(STALE_NOTE, 'false');
      log.info({ port }, 'the app serves the current certificate again');
    }
  }
}
