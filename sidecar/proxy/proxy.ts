/** `podtls.io/proxy`: the sidecar serves TLS, and forwards to the app in plain text. */
import { setDefaultHighWaterMark } from 'node:stream';
import type { Registry } from 'prom-client';
import type { Offer } from '../../shared/contract/protocol.ts';
import type { ProxyConfig } from '../../shared/contract/proxy.ts';
import { keepTrying } from '../../shared/process/waiting.ts';
import type { Context } from '../context.ts';
import type { Material } from '../renewal/material.ts';
import { type ClientCheck, clientCheck } from './clients.ts';
import { Connections } from './connections.ts';
import { Listener } from './listener.ts';
import { createProxyMetrics, type Outcome, type Traffic } from './metrics.ts';
import { contextOptions } from './tls-options.ts';

export const TIME_LIMITS = {
  handshakeMs: 10_000,
  lingerMs: 60_000,
  /** The kubelet stops a sidecar after the app, so only the app's last bytes are still on their way. */
  drainMs: 20_000,
  drainLingerMs: 2000,
};

const RULES_FILE = 'proxy-client-rules';
const WARNING_EVERY_MS = 10_000;
const MAX_LISTEN_PAUSE_MS = 5000;

export type ProxyContext = Pick<Context, 'podIPs' | 'state' | 'clock' | 'log' | 'signal'>;
export type ProxyFactory = (credential: string, config: ProxyConfig, context: ProxyContext) => TlsProxy;

export function createProxies(registry: Registry, limits = TIME_LIMITS): ProxyFactory {
  // A stalled connection then holds one chunk each way. A TLS server has no option for its sockets' mark.
  setDefaultHighWaterMark(false, 16 * 1024);
  const trafficOf = createProxyMetrics(registry);
  return (credential, config, context) => new TlsProxy(config, context, (port) => trafficOf(credential, port), limits);
}

/** Serves one credential's certificate on its TLS ports. */
export class TlsProxy {
  readonly #config: ProxyConfig;
  readonly #context: ProxyContext;
  readonly #limits: typeof TIME_LIMITS;
  readonly #connections: Connections;
  readonly #listeners: Listener[];
  readonly #warnedAt = new Map<Outcome, number>();
  #checkClient: ClientCheck;
  #rules: string;
  #listening: Promise<unknown> | undefined;

  constructor(config: ProxyConfig, context: ProxyContext, trafficOf: (port: number) => Traffic, limits = TIME_LIMITS) {
    this.#config = config;
    this.#context = context;
    this.#limits = limits;
    this.#connections = new Connections(config.maxConnections);
    // Stored, so that clients are admitted after a restart while the issuer is down.
    this.#rules = context.state.read(RULES_FILE) ?? '';
    this.#checkClient = clientCheck(config.clients ?? [], this.#rules ? JSON.parse(this.#rules) : undefined);
    this.#listeners = config.routes.flatMap((route) => {
      const shared = {
        route,
        connections: this.#connections,
        traffic: trafficOf(route.tlsPort),
        clock: context.clock,
        checkClient: config.clients && ((...args: Parameters<ClientCheck>) => this.#checkClient(...args)),
        handshakeMs: limits.handshakeMs,
        lingerMs: () => (context.signal.aborted ? limits.drainLingerMs : limits.lingerMs),
        warn: (result: Outcome, fields: object) => this.#warn(result, { port: route.tlsPort, ...fields }),
      };
      // Not on every address, so that the app can have the same port on loopback.
      return context.podIPs.map((ip) => new Listener(ip, shared));
    });
  }

  /** Listens until the sidecar stops, then drains. */
  async run(): Promise<void> {
    const { clock, log, signal } = this.#context;
    const stopped = new Promise((resolve) => signal.addEventListener('abort', resolve));
    let lastFailure = '';
    const attempt = (): Promise<boolean> =>
      this.listen().then(
        () => true,
        ({ message }: Error) => {
          if (message !== lastFailure) log.error({ error: message }, 'the proxy does not listen, and will try again');
          lastFailure = message;
          return false;
        },
      );
    await keepTrying(attempt, MAX_LISTEN_PAUSE_MS, clock, signal);
    if (!signal.aborted) await stopped;
    for (const listener of this.#listeners) listener.close();
    await this.#connections.drain(this.#limits.drainMs, this.#limits.drainLingerMs);
  }

  /** Throws unless every port is open. */
  async listen(): Promise<void> {
    this.#listening ??= this.#listenInTurn().finally(() => {
      this.#listening = undefined;
    });
    await this.#listening;
  }

  serve({ pairs: [pair], trust }: Material): void {
    if (!pair) return;
    const options = contextOptions(pair, this.#config.clients && trust);
    for (const listener of this.#listeners) listener.use(options);
  }

  /** The rules for clients can change while the files stay the same. */
  offered({ grant }: Offer): void {
    const rules = grant.kind === 'certificates' ? grant.clientRules : undefined;
    const text = rules ? JSON.stringify(rules) : '';
    if (text === this.#rules) return;
    this.#checkClient = clientCheck(this.#config.clients ?? [], rules);
    this.#context.state.write(RULES_FILE, text);
    this.#rules = text;
  }

  async #listenInTurn(): Promise<void> {
    for (const listener of this.#listeners) await listener.listen();
  }

  /** Anyone who reaches the port can cause these, so the log gets a sample and the metrics get them all. */
  #warn(result: Outcome, fields: object): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(result) ?? -Infinity) < WARNING_EVERY_MS) return;
    this.#warnedAt.set(result, now);
    this.#context.log.warn({ result, ...fields }, 'the proxy did not forward a connection');
  }
}
