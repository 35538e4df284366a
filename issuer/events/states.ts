/** Writes the states that Events describe. However fast a state flaps, the cost is bounded and the last one shows. */

import type { Runtime } from '../runtime/runtime.ts';
import type { EventContent } from './reasons.ts';
import type { EventWriter, InvolvedObject } from './writer.ts';

interface State {
  content: EventContent | undefined;
  reportedAt: number;
}

/** An object that was written lately. */
interface Busy {
  /** The states that are still to be written, by slot. */
  backlog: Map<string, State>;
  /** How many more states may be written without a pause. */
  credit: number;
  isWriting: boolean;
}

/** Past a burst, an object gets one write in this time, and only the last state of each slot counts. */
const PAUSE_MS = 1000;
const BURST = 3;
const MAX_BACKLOG = 64;
const MAX_TRIES = 10;

export class EventStates {
  readonly #runtime: Runtime;
  readonly #writer: EventWriter;
  readonly #busy = new Map<string, Busy>();

  constructor(runtime: Runtime, writer: EventWriter) {
    this.#runtime = runtime;
    this.#writer = writer;
  }

  async set(object: InvolvedObject, slot: string, content: EventContent | undefined): Promise<boolean> {
    const busy = this.#busy.get(object.uid) ?? this.#track(object);
    const { backlog } = busy;
    if (busy.credit === 0 || busy.isWriting || backlog.size > 0) {
      const fits = backlog.size < MAX_BACKLOG || backlog.has(slot);
      if (fits) backlog.set(slot, { content, reportedAt: this.#runtime.clock.now() });
      return fits;
    }
    busy.credit--;
    busy.isWriting = true;
    const isWritten = await this.#writer.replace(object, slot, content);
    busy.isWriting = false;
    return isWritten;
  }

  #track(object: InvolvedObject): Busy {
    const busy: Busy = { backlog: new Map(), credit: BURST, isWriting: false };
    this.#busy.set(object.uid, busy);
    void this.#drain(object, busy);
    return busy;
  }

  async #drain(object: InvolvedObject, busy: Busy): Promise<void> {
    const { clock, signal } = this.#runtime;
    const { backlog } = busy;
    for (let failures = 0; failures < MAX_TRIES && !signal.aborted; ) {
      await clock.sleep(PAUSE_MS * (failures + 1), signal);
      if (busy.isWriting) continue;
      const [first] = backlog;
      if (!first) break;
      const [slot, state] = first;
      busy.credit = 0;
      failures = (await this.#writer.replace(object, slot, state.content, state.reportedAt)) ? 0 : failures + 1;
      if (failures > 0) continue;
      // A slot whose state has changed meanwhile moves to the end of the backlog.
      const latest = backlog.get(slot);
      backlog.delete(slot);
      if (latest && latest !== state) backlog.set(slot, latest);
    }
    this.#busy.delete(object.uid);
  }
}
