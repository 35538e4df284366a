import type { Reload } from '../../../shared/contract/sidecar-config.ts';
import type { Context } from '../../context.ts';
import type { KeyPair } from '../../renewal/material.ts';

/** The files that the app was last known to have. Stored on disk, so a pending reload survives a sidecar restart. */
export interface Loaded {
  generation: string;
  podIPs: string[];
  notAfter?: number;
  evictAt?: number;
}

export interface ReloadJob {
  context: Context;
  loaded: Loaded;
  /** The pod's own new certificate, if the credential has one. */
  pair: KeyPair | undefined;
  /** Aborts when newer files arrive, or the sidecar stops. */
  signal: AbortSignal;
}

/** One kind of value of `podtls.io/reload`. Its syntax is in shared/annotations/reload.ts. */
export interface ReloadMethod<Setting extends Reload = Reload> {
  /** Resolves when it is time to reload, or with false if these files call for none. Without it, that is at once. */
  whenDue?(job: ReloadJob): Promise<boolean>;
  /** One attempt. It is retried until it does not throw. */
  attempt(setting: Setting, job: ReloadJob): Promise<void>;
  maxPauseMs: number;
  /** Whether the running app has the new files after a successful attempt. */
  loadsFiles: boolean;
}

export const MAX_RELOAD_PAUSE_MS = 15_000;
