import { messageOf } from '../../../shared/values/errors.ts';
import type { Context } from '../../context.ts';

const REPORTED_FILE = 'reload-failed';
/** A command's output can differ at each attempt, and the API server drops an Event after an hour. */
const CHANGED_MS = 60_000;
const REMINDER_MS = 20 * 60_000;

/** Keeps the pod's Event about a failing reload up to date. */
export class FailureReporter {
  readonly #context: Context;
  #last: { failure: string; at: number } | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  async failed(failure: string): Promise<void> {
    const { clock, state } = this.#context;
    const pause = failure === this.#last?.failure ? REMINDER_MS : CHANGED_MS;
    if (this.#last && clock.now() - this.#last.at < pause) return;
    // Stored before the call, so that the Event is removed later even if the answer is lost, or the sidecar restarts.
    state.write(REPORTED_FILE, 'yes');
    if (await this.#send(failure)) this.#last = { failure, at: clock.now() };
  }

  async succeeded(): Promise<void> {
    const { state } = this.#context;
    this.#last = undefined;
    if (state.read(REPORTED_FILE) && (await this.#send(undefined))) state.write(REPORTED_FILE, '');
  }

  async #send(failure: string | undefined): Promise<boolean> {
    const { issuer, config, log, signal } = this.#context;
    try {
      await issuer.reload({ credential: config.request.credential, failure }, signal);
      return true;
    } catch (error) {
      if (!signal.aborted) log.info({ error: messageOf(error) }, 'cannot tell the issuer how the reload went');
      return false;
    }
  }
}
