/** When a call gives up on a replica that may be hung. */
export interface Timeouts {
  /** A replica that has sent nothing for this long is left. */
  silenceMs: number;
  /** While no connection is open, another is tried this often. Without it there is one attempt. */
  hedgeMs?: number;
}

export const DEFAULT_TIMEOUTS: Timeouts = { silenceMs: 8000 };

/** The replica has stopped sending. Another one may well answer. */
export class Silence extends Error {}
