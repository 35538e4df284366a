import { Counter, Gauge, type Registry } from 'prom-client';

const OUTCOMES = {
  proxy: ['forwarded', 'handshake_failed', 'client_refused', 'app_unreachable', 'over_limit'],
  connect: ['forwarded', 'handshake_failed', 'server_unreachable', 'over_limit'],
} as const;
export type Direction = keyof typeof OUTCOMES;
export type Outcome = (typeof OUTCOMES)[Direction][number];

/** The labels for the bytes that whoever has dialled the port sends, and for those that it gets. */
const BYTE_LABELS = { proxy: ['to_app', 'to_client'], connect: ['to_server', 'to_app'] };

/** The series of one port. */
export interface Traffic {
  open: Gauge.Internal<string>;
  /** Plain numbers that a scrape collects, since a labelled counter costs more than relaying a small chunk. */
  bytes: { fromClient: number; toClient: number };
  count(outcome: Outcome): void;
}

export type TrafficOf = (port: number, direction: Direction) => Traffic;

/** Registers the proxy's metrics, and returns a function that gives each credential's ports their own series. */
export function createProxyMetrics(registry: Registry): (credential: string) => TrafficOf {
  const describe = (name: string, help: string, ...labels: string[]) => ({
    name,
    help,
    labelNames: ['credential', 'port', ...labels],
    registers: [registry],
  });
  const connections = new Counter(
    describe('podtls_proxy_connections_total', 'Connections through the proxy, by result.', 'result'),
  );
  const open = new Gauge(describe('podtls_proxy_open_connections', 'Open connections, also in their handshake.'));
  const collectors: (() => void)[] = [];
  const bytes = new Counter({
    ...describe('podtls_proxy_bytes_total', 'Plain bytes forwarded, by direction.', 'direction'),
    collect() {
      this.reset();
      for (const collect of collectors) collect();
    },
  });

  return (credential) => (port, direction) => {
    const traffic: Traffic = {
      open: open.labels({ credential, port }),
      bytes: { fromClient: 0, toClient: 0 },
      count: (result) => connections.inc({ credential, port, result }),
    };
    const [sent, received] = BYTE_LABELS[direction];
    collectors.push(() => {
      bytes.inc({ credential, port, direction: sent }, traffic.bytes.fromClient);
      bytes.inc({ credential, port, direction: received }, traffic.bytes.toClient);
    });
    traffic.open.inc(0);
    for (const result of OUTCOMES[direction]) connections.inc({ credential, port, result }, 0);
    return traffic;
  };
}
