import type { Reload } from '../../../shared/contract/sidecar-config.ts';
import type { Context } from '../../context.ts';
import type { KeyPair } from '../../renewal/material.ts';

/** One way to tell the running app of new files. Its syntax is in shared/annotations/reload.ts. */
export interface ReloadMethod<Setting extends Reload = Reload> {
  /** One attempt, which ends within `timeLimitMs`. `pair` is the pod's own new certificate, if it has one. */
  attempt(setting: Setting, context: Context, pair: KeyPair | undefined): Promise<void>;
  timeLimitMs: number;
  /** How long the app may go on reloading after the attempt has ended. */
  afterMs?: number;
  /** Whether this setting makes the app exit, so that it starts again on the new files. */
  restartsApp?(setting: Setting): boolean;
}
