/** The sidecar's metrics as Prometheus reads them. */
import { Counter, Gauge, Registry } from 'prom-client';
import { byResult, collector } from './collector.ts';
import type { CredentialMetrics, SidecarMetrics } from './metrics.ts';

export function createRegistry(metrics: SidecarMetrics): Registry {
  const registry = new Registry();
  const define = collector<CredentialMetrics>(registry, ['credential'], () =>
    [...metrics].map(([credential, figures]) => [{ credential }, figures]),
  );
  const gauge = (name: string, help: string, read: (figures: CredentialMetrics) => number | undefined): void =>
    define(Gauge, name, help, [], (figures) => {
      const value = read(figures);
      return value === undefined ? [] : [[{}, value]];
    });

  gauge(
    'podtls_certificate_expiration_timestamp_seconds',
    'When the published certificate expires; the earliest, if there are several.',
    ({ certificate }) => certificate && certificate.notAfter / 1000,
  );
  gauge(
    'podtls_certificate_lifetime_seconds',
    'How long that certificate had left when it arrived, so that one alert suits every lifetime.',
    ({ certificate }) => certificate && (certificate.notAfter - certificate.receivedAt) / 1000,
  );
  gauge(
    'podtls_served_certificate_stale',
    'Whether the app still serves an old certificate on its verify-port. Absent while that is not known.',
    ({ served = 'unknown' }) => (served === 'unknown' ? undefined : Number(served === 'stale')),
  );
  gauge(
    'podtls_served_certificate_known',
    'Whether a handshake has shown what the app serves.',
    ({ served }) => served && Number(served !== 'unknown'),
  );
  define(
    Gauge,
    'podtls_trust_probe',
    'How the app answered a client certificate from the newest root: 1 for the present result.',
    ['result'],
    ({ trustProbe: result }) => (result ? [[{ result }, 1]] : []),
  );
  define(
    Counter,
    'podtls_renewals_total',
    'Attempts to replace a published credential, by result.',
    ['result'],
    ({ renewals }) => byResult(renewals),
  );
  define(
    Counter,
    'podtls_reloads_total',
    'Attempts to tell the app of new files, by result.',
    ['result'],
    ({ reloads }) => byResult(reloads),
  );
  return registry;
}
