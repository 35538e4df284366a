/**
 * The first renewal comes about a minute after the pod is first Ready. A wrong hook, or an app that never rereads its
 * files, then shows during the rollout, with a whole lifetime to spare.
 */
import type { AppPhase } from '../../shared/contract/protocol.ts';
import type { Context } from '../context.ts';
import type { KeyPair } from '../renewal/material.ts';
import { rehearsalDelayMs } from '../renewal/schedule.ts';
import { reloadMethodOf } from './reload/table.ts';

interface RehearsalState {
  phase: AppPhase;
  /** When the sidecar learned of that phase. */
  since: number;
  at?: number;
  isDone?: boolean;
}

const STATE_FILE = 'rehearsal';
/** An app that runs for this long without turning Ready is taken to have started. */
const NEVER_READY_MS = 300_000;

export class Rehearsal {
  readonly #context: Context;
  #state: RehearsalState;

  constructor(context: Context) {
    this.#context = context;
    this.#state = context.state.readJson(STATE_FILE) ?? { phase: 'waiting', since: 0 };
  }

  get phase(): AppPhase {
    return this.#state.phase;
  }

  /** When the sidecar learned that the pod is Ready. */
  get readyAt(): number {
    return this.phase === 'ready' ? this.#state.since : Infinity;
  }

  /** Until the time of the rehearsal the app may still be starting, so a reload that fails proves nothing. */
  get isAppStarting(): boolean {
    return this.#context.clock.now() < (this.#state.at ?? Infinity);
  }

  /** When the files must change, or Infinity. A reload that restarts the app would restart all replicas at once. */
  get dueAt(): number {
    const { reload } = this.#context.config;
    const isSkipped = reload && (reload.kind === 'evict' || reloadMethodOf(reload)?.restartsApp?.(reload));
    return isSkipped || this.#state.isDone ? Infinity : (this.#state.at ?? Infinity);
  }

  reached(phase: AppPhase, pair: KeyPair | undefined): void {
    if (phase === this.phase || this.phase === 'ready') return;
    const since = this.#context.clock.now();
    const delays = { waiting: undefined, running: NEVER_READY_MS, ready: rehearsalDelayMs(pair) };
    const delay = delays[phase];
    const at = this.isAppStarting ? delay && since + delay : this.#state.at;
    this.#store({ ...this.#state, phase, since, at });
  }

  /** Called for files that are new in a way that can serve as the rehearsal. */
  filesChanged(): void {
    if (!this.isAppStarting) this.#store({ ...this.#state, isDone: true });
  }

  #store(state: RehearsalState): void {
    this.#state = state;
    this.#context.state.writeJson(STATE_FILE, state);
  }
}
