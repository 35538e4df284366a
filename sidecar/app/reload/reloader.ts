/** Tells the app of each change of its files, until that succeeds. */

import type { Reload } from '../../../shared/contract/sidecar-config.ts';
import { childController } from '../../../shared/process/abort.ts';
import { backoffMs } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { sameMembers } from '../../../shared/values/list.ts';
import type { Context } from '../../context.ts';
import type { Published } from '../../files/record.ts';
import { ownPair } from '../../renewal/material.ts';
import type { ReloadMethod } from './method.ts';
import { reloadMethodOf } from './table.ts';

/** Stored on disk, so a pending reload and its failure survive a restart of the sidecar. */
interface ReloadState {
  /** The files that the app started with, or was last told of. */
  generation: string;
  podIPs: string[];
  failure?: ReloadFailure;
}

export interface ReloadFailure {
  message: string;
  /** When the first of the attempts that have failed began, and when the message was taken. */
  since: number;
  at: number;
}

const STATE_FILE = 'loaded';
const MAX_PAUSE_MS = 15_000;
/** A command's output can differ at each attempt, and each new message is a write to the pod. */
const KEEP_MESSAGE_MS = 600_000;

export class Reloader {
  readonly #context: Context;
  readonly #reloaded: (generation: string) => void;
  readonly #isAppStarting: () => boolean;
  #state: ReloadState | undefined;
  #logged: string | undefined;
  #latest: Published | undefined;
  #isRunning = false;
  #pause: AbortController | undefined;
  #attempt: Promise<unknown> | undefined;
  #triedBy = 0;

  constructor(context: Context, isAppStarting: () => boolean, reloaded: (generation: string) => void) {
    this.#context = context;
    this.#isAppStarting = isAppStarting;
    this.#reloaded = reloaded;
    this.#state = context.state.readJson(STATE_FILE);
  }

  get failure(): ReloadFailure | undefined {
    return this.#state?.failure;
  }

  /** Whether the app has yet to be told of the latest files. */
  get isPending(): boolean {
    return this.#isRunning;
  }

  /** When the first attempt for the latest files ended, or must end if it still runs. Retries do not move this time. */
  get triedBy(): number {
    return this.#triedBy;
  }

  /** Whether the app has been told of the latest files, or started with them. */
  get hasToldApp(): boolean {
    return this.#latest !== undefined && this.#latest.generation === this.#state?.generation;
  }

  /** Resolves once no reload is under way. */
  async idle(): Promise<void> {
    while (this.#attempt) await this.#attempt;
  }

  /** Called for new files, and for those that were kept across a restart. */
  changed(published: Published): void {
    const { config, podIPs, log } = this.#context;
    const method = reloadMethodOf(config.reload);
    if (!config.reload || !method) return;
    this.#latest = published;
    // In a new sandbox the app has yet to start, and will read these files by itself.
    if (!this.#state || !sameMembers(this.#state.podIPs, podIPs))
      this.#store({ generation: published.generation, podIPs });
    this.#pause?.abort();
    if (this.#isRunning) return;
    this.#run(config.reload, method).catch((error) => log.error({ error: messageOf(error) }, 'cannot tell the app'));
  }

  /** Newer files wait for an attempt to end, since it may be halfway through a change of the app. */
  async #run(setting: Reload, method: ReloadMethod): Promise<void> {
    const { clock, signal } = this.#context;
    let tried: Published | undefined;
    this.#isRunning = true;
    try {
      for (let failures = 0; this.#latest && this.#latest.generation !== this.#state?.generation && !signal.aborted; ) {
        const published = this.#latest;
        if (published !== tried) this.#triedBy = clock.now() + method.timeLimitMs;
        tried = published;
        const attempt = this.#tell(setting, method, published);
        this.#attempt = attempt.catch(() => {});
        const hasSucceeded = await attempt.finally(() => {
          this.#attempt = undefined;
          this.#triedBy = Math.min(this.#triedBy, clock.now());
        });
        failures = hasSucceeded || published !== this.#latest ? 0 : failures + 1;
        if (failures === 0) continue;
        this.#pause = childController(signal);
        await clock.sleep(backoffMs(failures, 500, MAX_PAUSE_MS), this.#pause.signal);
        this.#pause.abort();
      }
    } finally {
      this.#isRunning = false;
    }
  }

  async #tell(setting: Reload, method: ReloadMethod, { generation, material }: Published): Promise<boolean> {
    const { clock, log, metrics, podIPs, signal } = this.#context;
    const startedAt = clock.now();
    try {
      await method.attempt(setting, this.#context, ownPair(material));
    } catch (error) {
      if (!signal.aborted) this.#failed(messageOf(error), startedAt);
      return false;
    }
    this.#store({ generation, podIPs });
    this.#logged = undefined;
    metrics.reload('success');
    log.info({}, 'reload sent');
    this.#reloaded(generation);
    if (method.afterMs) await clock.sleep(method.afterMs, signal);
    return true;
  }

  #failed(message: string, startedAt: number): void {
    const { clock, log, metrics } = this.#context;
    metrics.reload('failure');
    if (message !== this.#logged) log.warn({ error: message }, 'reload failed, and will be retried');
    this.#logged = message;
    const before = this.failure;
    // Until the app has started a failure proves nothing, and it must not outlast that time while a retry waits.
    if (message === before?.message || !this.#state || this.#isAppStarting()) return;
    const now = clock.now();
    // The first failures can differ from the lasting one, as when the app was restarting.
    const isSettled = before && before.at - before.since > 4 * MAX_PAUSE_MS;
    if (isSettled && now - before.at < KEEP_MESSAGE_MS) return;
    this.#store({ ...this.#state, failure: { message, since: before?.since ?? startedAt, at: now } });
  }

  #store(state: ReloadState): void {
    this.#state = state;
    this.#context.state.writeJson(STATE_FILE, state);
  }
}
