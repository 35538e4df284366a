import { Counter, Gauge, type Registry } from 'prom-client';

export type Result = 'success' | 'failure';

export interface CredentialMetrics {
  expiresAt(ms: number): void;
  renewal(result: Result): void;
  reload(result: Result): void;
  stale(isStale: boolean): void;
}

/** Returns a function that gives each credential its own series. */
export function createMetrics(registry: Registry): (credential: string) => CredentialMetrics {
  const gauge = (name: string, help: string): Gauge =>
    new Gauge({ name, help, labelNames: ['credential'], registers: [registry] });
  const counter = (name: string, help: string): Counter =>
    new Counter({ name, help, labelNames: ['credential', 'result'], registers: [registry] });

  const expiry = gauge(
    'podtls_certificate_expiration_timestamp_seconds',
    'When the published certificate ends; the earliest, if there are several.',
  );
  const stale = gauge(
    'podtls_served_certificate_stale',
    'Whether the app still serves an old certificate on its verify-port.',
  );
  const renewals = counter('podtls_renewals_total', 'Attempts to replace a published credential, by result.');
  const reloads = counter('podtls_reloads_total', 'Attempts to tell the app of new files, by result.');

  return (credential) => {
    for (const result of ['success', 'failure']) {
      renewals.inc({ credential, result }, 0);
      reloads.inc({ credential, result }, 0);
    }
    return {
      expiresAt: (ms) => (Number.isFinite(ms) ? expiry.set({ credential }, ms / 1000) : expiry.remove({ credential })),
      renewal: (result) => renewals.inc({ credential, result }),
      reload: (result) => reloads.inc({ credential, result }),
      stale: (isStale) => stale.set({ credential }, Number(isStale)),
    };
  };
}
