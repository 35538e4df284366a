import { Counter, Gauge, type Registry } from 'prom-client';

export const OUTCOMES = ['forwarded', 'handshake_failed', 'client_refused', 'app_unreachable', 'over_limit'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** The series of one TLS port. */
export interface Traffic {
  open: Gauge.Internal<string>;
  bytesToApp: Counter.Internal;
  bytesToClient: Counter.Internal;
  count(outcome: Outcome): void;
}

/** Registers the proxy's metrics, and returns a function that gives each port its own series. */
export function createProxyMetrics(registry: Registry): (credential: string, port: number) => Traffic {
  const describe = (name: string, help: string, ...labels: string[]) => ({
    name,
    help,
    labelNames: ['credential', 'port', ...labels],
    registers: [registry],
  });
  const connections = new Counter(
    describe('podtls_proxy_connections_total', 'Connections to the proxy, by result.', 'result'),
  );
  const open = new Gauge(describe('podtls_proxy_open_connections', 'Open connections, also in their handshake.'));
  const bytes = new Counter(describe('podtls_proxy_bytes_total', 'Plain bytes forwarded, by direction.', 'direction'));

  return (credential, port) => {
    const traffic: Traffic = {
      open: open.labels({ credential, port }),
      bytesToApp: bytes.labels({ credential, port, direction: 'to_app' }),
      bytesToClient: bytes.labels({ credential, port, direction: 'to_client' }),
      count: (result) => connections.inc({ credential, port, result }),
    };
    for (const series of [traffic.open, traffic.bytesToApp, traffic.bytesToClient]) series.inc(0);
    for (const result of OUTCOMES) connections.inc({ credential, port, result }, 0);
    return traffic;
  };
}
