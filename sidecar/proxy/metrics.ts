import { Counter, Gauge, type Registry } from 'prom-client';
import { byResult, collector, type Labels } from '../collector.ts';

export const OUTCOMES = ['forwarded', 'handshake_failed', 'client_refused', 'app_unreachable', 'over_limit'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** One port's figures. They are plain numbers that a scrape reads, since a labelled counter is too slow for each chunk. */
export class Traffic {
  open = 0;
  bytesToApp = 0;
  bytesToClient = 0;
  readonly outcomes = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0])) as Record<Outcome, number>;
}

/** Returns a function that gives each port its own series. */
export function createProxyMetrics(registry: Registry): (credential: string, port: number) => Traffic {
  const ports: [Labels, Traffic][] = [];
  const define = collector(registry, ['credential', 'port'], () => ports);
  define(
    Counter,
    'podtls_proxy_connections_total',
    'Connections to the proxy, by result.',
    ['result'],
    ({ outcomes }) => byResult(outcomes),
  );
  define(Gauge, 'podtls_proxy_open_connections', 'Open connections, also in their handshake.', [], ({ open }) => [
    [{}, open],
  ]);
  define(Counter, 'podtls_proxy_bytes_total', 'Plain bytes forwarded, by direction.', ['direction'], (traffic) => [
    [{ direction: 'to_app' }, traffic.bytesToApp],
    [{ direction: 'to_client' }, traffic.bytesToClient],
  ]);

  return (credential, port) => {
    const traffic = new Traffic();
    ports.push([{ credential, port }, traffic]);
    return traffic;
  };
}
