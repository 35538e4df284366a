/** `podtls.io/connect`: the routes of one credential. */
import { createSecureContext } from 'node:tls';
import type { ConnectRoute, ProxyProblems } from '../../../shared/contract/proxy.ts';
import { CIPHERS } from '../../../shared/process/serving.ts';
import type { KeyPair } from '../../renewal/material.ts';
import { LOOPBACK, type Port } from '../port.ts';
import type { RouteContext } from '../route-context.ts';
import { Connector } from './connector.ts';

export class Outbound {
  readonly ports: Port[];
  readonly #connectors: Connector[];

  constructor(routes: ConnectRoute[], contextOf: (localPort: number) => RouteContext) {
    this.#connectors = routes.map((route) => new Connector(route, contextOf(route.localPort)));
    // A kernel may have no IPv6, so only 127.0.0.1 is needed.
    this.ports = this.#connectors.flatMap((connector) =>
      LOOPBACK.map((host, index) => ({
        server: connector.createServer(),
        host,
        port: connector.route.localPort,
        annotation: 'connect' as const,
        ifTaken: index === 0 ? 'choose another local port' : undefined,
      })),
    );
  }

  /** Without a pair, as under `trust-only`, the server is verified and gets no certificate. */
  serve(pair: KeyPair | undefined, trust: string): void {
    if (this.#connectors.length === 0) return;
    // An empty list, since without one Node would trust the public roots.
    const context = createSecureContext({ cert: pair?.chain, key: pair?.key, ca: trust || [], ciphers: CIPHERS });
    for (const connector of this.#connectors) connector.use(context);
  }

  problems(): ProxyProblems {
    return { connectFailed: this.#connectors.map(({ failures }) => failures.problem).find(Boolean) };
  }
}
