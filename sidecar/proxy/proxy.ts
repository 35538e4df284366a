/** One credential's proxy: `podtls.io/proxy` for connections to the app, and `podtls.io/connect` for those from it. */
import { setDefaultHighWaterMark } from 'node:stream';
import type { Registry } from 'prom-client';
import type { Offer } from '../../shared/contract/protocol.ts';
import type { ProxyConfig, ProxyProblems } from '../../shared/contract/proxy.ts';
import { keepTrying } from '../../shared/process/waiting.ts';
import type { Context } from '../context.ts';
import { type Material, ownPair } from '../renewal/material.ts';
import { BufferBudget } from './buffer-budget.ts';
import { Connections } from './connections.ts';
import { Inbound } from './inbound/inbound.ts';
import { createProxyMetrics, type Direction, type TrafficOf } from './metrics.ts';
import { Outbound } from './outbound/outbound.ts';
import { openPorts, type Port } from './port.ts';
import type { RouteContext } from './route-context.ts';

export const TIME_LIMITS = {
  handshakeMs: 10_000,
  lingerMs: 60_000,
  /** How often open connections are checked for a certificate that is too old. */
  sweepMs: 10_000,
  /** The kubelet stops a sidecar after the app, so only the app's last bytes are still on their way. */
  drainMs: 20_000,
  drainLingerMs: 2000,
};

const WARNING_EVERY_MS = 10_000;
const MAX_LISTEN_PAUSE_MS = 5000;

export type ProxyContext = Pick<Context, 'podIPs' | 'state' | 'clock' | 'log' | 'signal'>;
export type ProxyFactory = (credential: string, config: ProxyConfig, context: ProxyContext) => TlsProxy;

export function createProxies(registry: Registry, limits = TIME_LIMITS): ProxyFactory {
  // A stalled connection then holds one chunk each way. A TLS server has no option for its sockets' mark.
  setDefaultHighWaterMark(false, 16 * 1024);
  const trafficOf = createProxyMetrics(registry);
  return (credential, config, context) => new TlsProxy(config, context, trafficOf(credential), limits);
}

export class TlsProxy {
  readonly #context: ProxyContext;
  readonly #limits: typeof TIME_LIMITS;
  readonly #connections: Connections;
  readonly #budget: BufferBudget;
  readonly #inbound: Inbound;
  readonly #outbound: Outbound;
  readonly #ports: Port[];
  readonly #warnedAt = new Map<string, number>();
  #opening: Promise<string | undefined> | undefined;
  #portProblem: string | undefined;

  constructor(config: ProxyConfig, context: ProxyContext, trafficOf: TrafficOf, limits = TIME_LIMITS) {
    this.#context = context;
    this.#limits = limits;
    this.#connections = new Connections(config.maxConnections);
    this.#budget = new BufferBudget(this.#connections, config.maxConnections);
    this.#inbound = new Inbound(config, context, (port) => this.#routeContext(port, 'proxy', trafficOf));
    this.#outbound = new Outbound(config.connect ?? [], (port) => this.#routeContext(port, 'connect', trafficOf));
    this.#ports = [...this.#inbound.ports, ...this.#outbound.ports];
    // An error of accept, such as too many open files, must not end the sidecar.
    for (const { server, port } of this.#ports)
      server.on('error', ({ message }) => server.listening && this.#warn('over_limit', { port, reason: message }));
  }

  /** Listens until the sidecar stops, then drains. */
  async run(): Promise<void> {
    const { clock, signal } = this.#context;
    const stopped = new Promise((resolve) => signal.addEventListener('abort', resolve));
    const sweeping = setInterval(() => this.#inbound.sweep(), this.#limits.sweepMs);
    await keepTrying(async () => !(await this.#open()), MAX_LISTEN_PAUSE_MS, clock, signal);
    if (!signal.aborted) await stopped;
    for (const { server } of this.#ports) server.close();
    await this.#connections.drain(this.#limits.drainMs, this.#limits.drainLingerMs);
    clearInterval(sweeping);
  }

  /** Throws the cause and the fix unless every port is open. */
  async listen(): Promise<void> {
    const problem = await this.#open();
    if (problem) throw new Error(problem);
  }

  serve(material: Material): void {
    const pair = ownPair(material);
    if (pair) this.#inbound.serve(pair, material.trust);
    this.#outbound.serve(pair, material.trust);
  }

  offered(offer: Offer): void {
    this.#inbound.offered(offer);
  }

  /** Undefined while there are none. */
  problems(): ProxyProblems | undefined {
    const problems = { portTaken: this.#portProblem, ...this.#inbound.problems(), ...this.#outbound.problems() };
    return Object.values(problems).some(Boolean) ? problems : undefined;
  }

  #open(): Promise<string | undefined> {
    this.#opening ??= openPorts(this.#ports).then((problem) => {
      if (problem && problem !== this.#portProblem)
        this.#context.log.error({ error: problem }, 'the proxy does not listen, and will try again');
      this.#opening = undefined;
      this.#portProblem = problem;
      return problem;
    });
    return this.#opening;
  }

  #routeContext(port: number, direction: Direction, trafficOf: TrafficOf): RouteContext {
    const { clock, signal } = this.#context;
    const { handshakeMs, lingerMs, drainLingerMs } = this.#limits;
    const traffic = trafficOf(port, direction);
    return {
      connections: this.#connections,
      budget: this.#budget,
      traffic,
      clock,
      handshakeMs,
      lingerMs: () => (signal.aborted ? drainLingerMs : lingerMs),
      fail: (result, peer, reason) => {
        traffic.count(result);
        this.#warn(result, { port, peer, reason });
      },
    };
  }

  /** Anyone who reaches a port can cause these, so the log gets a sample and the metrics get them all. */
  #warn(result: string, fields: object): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(result) ?? -Infinity) < WARNING_EVERY_MS) return;
    this.#warnedAt.set(result, now);
    this.#context.log.warn({ result, ...fields }, 'the proxy did not forward a connection');
  }
}
