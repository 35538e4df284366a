import type { ProbeResult } from '../shared/contract/protocol.ts';
import type { KeyPair, Material } from './renewal/material.ts';

export type Result = 'success' | 'failure';
/** What the app served at the last handshake. */
export type Served = 'current' | 'stale' | 'unknown';

/** One credential's figures. They are plain values, so that prom-client is not loaded before the first scrape. */
export class CredentialMetrics {
  /** The certificate that expires first, or nothing where the material has none. */
  certificate: Pick<KeyPair, 'notAfter' | 'receivedAt'> | undefined;
  readonly renewals: Record<Result, number> = { success: 0, failure: 0 };
  readonly reloads: Record<Result, number> = { success: 0, failure: 0 };
  /** Undefined without a verify-port. */
  served: Served | undefined;
  trustProbe: ProbeResult | undefined;

  holds({ pairs }: Material): void {
    [this.certificate] = pairs.toSorted((a, b) => a.notAfter - b.notAfter);
  }
}

/** By the credential's name. */
export type SidecarMetrics = Map<string, CredentialMetrics>;
