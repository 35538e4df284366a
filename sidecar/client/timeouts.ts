/** How long a call bears with a replica that may be hung. */
export interface Patience {
  /** A replica that has sent nothing for this long is left. */
  silenceMs: number;
  /** While no connection is open, another is tried this often. Without it there is one attempt. */
  hedgeMs?: number;
}

export const DEFAULT_PATIENCE: Patience = { silenceMs: 8000 };

/** The replica has stopped sending. Another one may well answer. */
export class Silence extends Error {}
