/** Works out which certificate the app holds, from reads of the key, restarts and handshakes. It does no I/O. */
import type { AppReport, CertificateFacts, Holding } from '../../shared/contract/app-report.ts';

/** Certificates go by their number, which counts from 0 in the order in which they were written. */
export interface HoldingsState {
  written: { number: number; fingerprint: string; facts: CertificateFacts }[];
  /** The last one whose key was read, and the last one that the app itself is taken to have read. */
  read?: number;
  held?: number;
  /** The last one that was read with no reload and no restart. The reader may have been a person. */
  unexplained?: number;
  /** Two such reads came in a row. */
  rereads?: boolean;
  restarts: number;
  /** A container has restarted since the last read. */
  hasRestarted?: boolean;
  /** What each port served at its last handshake. */
  served: Record<number, number>;
}

/** A port may go back to a certificate that the app has copied, so some that no evidence refers to are kept as well. */
const MAX_RECENT = 32;

export class Holdings {
  readonly state: HoldingsState;

  constructor(state: HoldingsState = { written: [], restarts: 0, served: {} }) {
    this.state = state;
  }

  /** The number of the certificate in the files. */
  get current(): number {
    return this.state.written.at(-1)?.number ?? -1;
  }

  /** `checkedPorts` will be dialled again. What any other port served says nothing about the time from now on. */
  wrote(facts: CertificateFacts, fingerprint: string, checkedPorts: number[]): void {
    const { state } = this;
    if (state.written.at(-1)?.fingerprint === fingerprint) return;
    for (const port of Object.keys(state.served).map(Number))
      if (!checkedPorts.includes(port)) delete state.served[port];
    const number = this.current + 1;
    const inUse = [0, state.held, state.read, ...Object.values(state.served)];
    state.written = state.written.filter((each) => each.number > number - MAX_RECENT || inUse.includes(each.number));
    state.written.push({ number, fingerprint, facts });
  }

  /** `isExpected` says that a read of a new key needs no further proof, as after a reload. */
  keyRead(number: number, isExpected: boolean): void {
    const { state } = this;
    if (number <= (state.read ?? -1)) return;
    const isExplained = state.read === undefined || isExpected || state.hasRestarted;
    if (!isExplained) {
      state.rereads ||= state.unexplained === number - 1;
      state.unexplained = number;
    }
    if (isExplained || state.rereads) state.held = number;
    state.read = number;
    state.hasRestarted = false;
  }

  /** Returns whether the count is news. The API server has it a moment after the restarted app has read its files. */
  restarted(restarts: number): boolean {
    const { state } = this;
    if (restarts === state.restarts) return false;
    Object.assign(state, {
      restarts,
      unexplained: undefined,
      held: state.read,
      hasRestarted: state.read !== this.current,
    });
    state.served = {};
    return true;
  }

  /** Returns the number of the certificate that `port` served, or undefined if it showed none that this sidecar wrote. */
  served(port: number, fingerprint: string | undefined): number | undefined {
    const { state } = this;
    const number = state.written.find((each) => each.fingerprint === fingerprint)?.number;
    if (number === undefined) delete state.served[port];
    else state.served[port] = number;
    // Later reads count from what the handshake has shown.
    if (number !== undefined && state.read !== undefined) state.held = Math.min(...Object.values(state.served));
    return number;
  }

  /** A handshake overrules reads. */
  holding(): Holding | undefined {
    const [oldest] = Object.entries(this.state.served).sort(([, a], [, b]) => a - b);
    const facts = this.#factsOf(oldest?.[1] ?? this.state.held);
    return (
      facts && (oldest ? { ...facts, evidence: 'handshake', port: Number(oldest[0]) } : { ...facts, evidence: 'reads' })
    );
  }

  /** The certificate that the app started with. */
  first(): CertificateFacts | undefined {
    return this.#factsOf(0);
  }

  rereads(): AppReport['rereads'] {
    const { rereads, unexplained = -1, held = -1 } = this.state;
    if (rereads) return 'regularly';
    return unexplained > held ? 'once' : undefined;
  }

  /** Whether one more renewal would show if it was the app that has just read the key. */
  needsSecondRead(): boolean {
    return this.rereads() === 'once' && this.state.unexplained === this.current && this.holding()?.evidence === 'reads';
  }

  #factsOf(number: number | undefined): CertificateFacts | undefined {
    return this.state.written.find((each) => each.number === number)?.facts;
  }
}
