import { Counter, Gauge, type Registry } from 'prom-client';
import type { TrustCheckResult } from '../shared/contract/app-report.ts';
import { firstToExpire, type Material } from './renewal/material.ts';

export type Result = 'success' | 'failure';
/** What the app served at the last handshake. */
export type Served = 'current' | 'stale' | 'unknown';

/** Records what happens to one credential. */
export interface CredentialMetrics {
  published(material: Material): void;
  renewal(result: Result): void;
  reload(result: Result): void;
  served(served: Served): void;
  trustChecked(result: TrustCheckResult | undefined): void;
}

/** Registers the sidecar's metrics, and returns a function that gives each credential its own series. */
export function createMetrics(registry: Registry): (credential: string) => CredentialMetrics {
  const registers = [registry];
  const gauge = (name: string, help: string, ...labels: string[]): Gauge =>
    new Gauge({ name, help, labelNames: ['credential', ...labels], registers });
  const counter = (name: string, help: string): Counter =>
    new Counter({ name, help, labelNames: ['credential', 'result'], registers });

  const expiry = gauge(
    'podtls_certificate_expiration_timestamp_seconds',
    'When the published certificate expires; the earliest, if there are several.',
  );
  const lifetime = gauge(
    'podtls_certificate_lifetime_seconds',
    'How long that certificate had left when it arrived, so that one alert suits every lifetime.',
  );
  const stale = gauge(
    'podtls_served_certificate_stale',
    'Whether the app still serves an old certificate on a port that is checked. Absent while that is not known.',
  );
  const known = gauge('podtls_served_certificate_known', 'Whether a handshake has shown what the app serves.');
  const trustCheck = gauge(
    'podtls_trust_probe',
    'How the app answered a client certificate from the newest root: 1 for the present result.',
    'result',
  );
  const renewals = counter('podtls_renewals_total', 'Attempts to replace a published credential, by result.');
  const reloads = counter('podtls_reloads_total', 'Attempts to tell the app of new files, by result.');

  return (credential) => {
    const setOrRemove = (metric: Gauge, value: number | undefined): void =>
      value === undefined ? metric.remove({ credential }) : metric.set({ credential }, value);
    for (const result of ['success', 'failure']) {
      renewals.inc({ credential, result }, 0);
      reloads.inc({ credential, result }, 0);
    }
    let lastCheck: TrustCheckResult | undefined;
    return {
      published(material) {
        const first = firstToExpire(material);
        setOrRemove(expiry, first && first.notAfter / 1000);
        setOrRemove(lifetime, first && (first.notAfter - first.receivedAt) / 1000);
      },
      renewal: (result) => renewals.inc({ credential, result }),
      reload: (result) => reloads.inc({ credential, result }),
      served(served) {
        setOrRemove(stale, served === 'unknown' ? undefined : Number(served === 'stale'));
        setOrRemove(known, Number(served !== 'unknown'));
      },
      trustChecked(result) {
        if (lastCheck) trustCheck.remove({ credential, result: lastCheck });
        if (result) trustCheck.set({ credential, result }, 1);
        lastCheck = result;
      },
    };
  };
}
