/** One route of `podtls.io/proxy`: handshake, check of the client, then the relay to the app. */
import { connect, createServer, type Server, type Socket } from 'node:net';
import {
  createServer as createTlsServer,
  type SecureContextOptions,
  type TLSSocket,
  type Server as TlsServer,
} from 'node:tls';
import type { ProxyRoute } from '../../../shared/contract/proxy.ts';
import type { Connection } from '../connections.ts';
import { dialledPeer } from '../pump.ts';
import { relay, SOCKET_OPTIONS } from '../relay.ts';
import { connectionOf, countWhileOpen, type RouteContext } from '../route-context.ts';
import type { Admission } from './admission.ts';
import type { AppPort } from './app.ts';
import { proxyHeader } from './proxy-protocol.ts';
import { serverOptions } from './tls-options.ts';

export class Listener {
  readonly route: ProxyRoute;
  readonly app: AppPort;
  /** Unset where no client certificate is asked for. */
  readonly #admission: Admission | undefined;
  readonly #context: RouteContext;
  readonly #tls: TlsServer;
  /** What to do at the end of each handshake. By its addresses, since Node does not say which TCP connection a TLS socket came from. */
  readonly #handshakes = new Map<string, () => void>();
  #hasCertificate = false;

  constructor(route: ProxyRoute, app: AppPort, admission: Admission | undefined, context: RouteContext) {
    this.route = route;
    this.app = app;
    this.#admission = admission;
    this.#context = context;
    this.#tls = createTlsServer(serverOptions(route, admission !== undefined))
      .on('secureConnection', (client) => this.#secured(client))
      .on('tlsClientError', (error, client) => this.#handshakeFailed(error, client));
  }

  /** A server for one address. It hands only the connections within the limit to TLS. */
  createServer(): Server {
    return createServer(SOCKET_OPTIONS, (socket) => this.#accept(socket));
  }

  /** For new connections. Open ones go on. */
  use(options: SecureContextOptions): void {
    this.#tls.setSecureContext(options);
    this.#hasCertificate = true;
  }

  #accept(socket: Socket): void {
    const { connections, traffic, handshakeMs, fail } = this.#context;
    socket.on('error', () => {});
    if (!this.#hasCertificate || !socket.remoteAddress) return void socket.destroy();
    const connection = connectionOf(socket, this.#context);
    if (!connections.admit(connection)) return;
    countWhileOpen(socket, traffic);
    const deadline = setTimeout(() => {
      fail('handshake_failed', connection.address, `no handshake in ${handshakeMs / 1000}s`);
      socket.destroy();
    }, handshakeMs);
    const key = keyOf(socket);
    const ended = (): void => {
      clearTimeout(deadline);
      connections.release(connection);
      if (this.#handshakes.get(key) === ended) this.#handshakes.delete(key);
    };
    this.#handshakes.set(key, ended);
    socket.once('close', ended);
    // TLS starts with the client's first bytes in hand. A silent connection then costs next to nothing, and Node sizes
    // the connection's buffer by that first read, where it would otherwise take 64 KiB.
    socket.once('readable', () => socket.readableLength > 0 && this.#tls.emit('connection', socket));
    socket.once('end', () => socket.destroy());
  }

  #handshakeFailed(error: NodeJS.ErrnoException & { reason?: string }, client: TLSSocket): void {
    // A client that hangs up has not failed.
    if (error.code !== 'ECONNRESET')
      this.#context.fail('handshake_failed', client.remoteAddress ?? 'unknown', error.reason ?? error.message);
    client.destroy();
  }

  #secured(client: TLSSocket): void {
    const { connections, fail } = this.#context;
    // Node leaves a socket open after some TLS errors. The relay acts on its close.
    client.on('error', () => client.destroy());
    client.allowHalfOpen = true;
    const ended = this.#handshakes.get(keyOf(client));
    if (!ended) return void client.destroy();
    ended();
    const connection = connectionOf(client, this.#context);
    const refuse = (reason: string): void => {
      if (!client.destroyed) fail('client_refused', connection.address, reason);
      client.destroy();
    };
    const verdict = this.#admission?.admit(client, refuse);
    if (verdict && 'refusal' in verdict) return void refuse(verdict.refusal);
    if (!connections.establish(connection)) return;
    const header = this.route.proxyProtocol && proxyHeader(client, verdict?.identity);
    this.#forward(connection, header);
  }

  #forward(connection: Connection, header: Buffer | undefined): void {
    const { budget, handshakeMs, fail } = this.#context;
    const { app } = this;
    app
      .dial(handshakeMs, (options) => dialledPeer(budget, (onread) => connect({ ...options, onread })))
      .then(
        (peer) => {
          if (header) peer.socket.write(header);
          relay(connection, peer, this.#context);
        },
        ({ code, message }: NodeJS.ErrnoException) => {
          app.hasFailedClient = !app.isListening;
          fail(
            'app_unreachable',
            connection.address,
            `the app does not accept on port ${app.port}: ${code ?? message}`,
          );
          connection.client.destroy();
        },
      );
  }
}

function keyOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
