import type { CredentialConfig } from '../shared/contract/sidecar-config.ts';
import type { Clock } from '../shared/process/clock.ts';
import type { Log } from '../shared/process/log.ts';
import type { Issuer } from './client/issuer.ts';
import type { StateStore } from './files/state-store.ts';
import type { CredentialMetrics } from './metrics.ts';

/** What the code that manages one credential shares. */
export interface Context {
  config: CredentialConfig;
  /** The process exits once it has written the files, so there is no app to observe. */
  isOnce: boolean;
  password: string;
  podIPs: string[];
  state: StateStore;
  issuer: Issuer;
  issuerPort: number;
  metrics: CredentialMetrics;
  clock: Clock;
  log: Log;
  /** Called after each change of the files. */
  published?(): void;
  /** Aborts when the sidecar stops. */
  signal: AbortSignal;
}
