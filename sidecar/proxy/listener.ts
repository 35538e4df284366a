/** One TLS port on one of the pod's IPs: handshake, check of the client, then the relay. */
import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import {
  createServer as createTlsServer,
  type SecureContextOptions,
  type TLSSocket,
  type Server as TlsServer,
} from 'node:tls';
import type { ProxyRoute } from '../../shared/contract/proxy.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { messageOf } from '../../shared/values/errors.ts';
import type { ClientCheck } from './clients.ts';
import type { Connections } from './connections.ts';
import type { Outcome, Traffic } from './metrics.ts';
import { relay } from './relay.ts';
import { serverOptions } from './tls-options.ts';

export interface ListenerContext {
  route: ProxyRoute;
  connections: Connections;
  traffic: Traffic;
  clock: Clock;
  /** Unset where no client certificate is asked for. */
  checkClient: ClientCheck | undefined;
  /** For the handshake, and again for the app to accept. */
  handshakeMs: number;
  lingerMs(): number;
  /** Logs why a connection was not forwarded. */
  warn(result: Outcome, fields: object): void;
}

const LISTEN_FIXES: Record<string, string> = {
  EADDRINUSE: 'another process has that port: have the app listen on loopback only, or choose another TLS port',
  EACCES: 'the sidecar may not bind a port below 1024 here: choose a higher TLS port, and map it in the Service',
};

export class Listener {
  readonly #host: string;
  readonly #context: ListenerContext;
  /** Accepts the connections, and hands only those within the limit to the TLS server, which starts a handshake. */
  readonly #server: Server;
  readonly #tls: TlsServer;
  /** By peer, since Node does not say which TCP connection a TLS socket came from. */
  readonly #handshakes = new Map<string, Socket>();
  #hasCertificate = false;

  constructor(host: string, context: ListenerContext) {
    this.#host = host;
    this.#context = context;
    const options = { ...serverOptions(context.checkClient !== undefined), handshakeTimeout: context.handshakeMs };
    this.#tls = createTlsServer(options)
      .on('secureConnection', (client) => this.#forward(client))
      .on('tlsClientError', (error, client) => this.#handshakeFailed(error, client));
    this.#server = createServer(options)
      .on('connection', (socket) => this.#admit(socket) && this.#tls.emit('connection', socket))
      // An error of accept, such as too many open files, must not end the sidecar.
      .on('error', (error) => this.#server.listening && context.warn('over_limit', { reason: messageOf(error) }));
  }

  /** Does nothing if it listens already. Throws the cause and the fix. */
  async listen(): Promise<void> {
    if (this.#server.listening) return;
    const port = this.#context.route.tlsPort;
    await once(this.#server.listen({ host: this.#host, port }), 'listening').catch((error: NodeJS.ErrnoException) => {
      const why = LISTEN_FIXES[error.code ?? ''] ?? error.message;
      throw new Error(`podtls.io/proxy cannot listen on port ${port} of ${this.#host}: ${why}`);
    });
  }

  /** For new connections. Open ones go on. */
  use(options: SecureContextOptions): void {
    this.#tls.setSecureContext(options);
    this.#hasCertificate = true;
  }

  close(): void {
    this.#server.close();
  }

  #admit(socket: Socket): boolean {
    const { connections, traffic } = this.#context;
    const peer = peerOf(socket);
    const drop = (): boolean => {
      if (this.#hasCertificate) this.#fail('over_limit', peer, 'raise podtls.io/proxy-max-connections');
      socket.destroy();
      return false;
    };
    if (!this.#hasCertificate || !connections.admit(socket, drop)) return drop();
    traffic.open.inc();
    this.#handshakes.set(peer, socket);
    socket.once('close', () => {
      traffic.open.dec();
      if (this.#handshakes.get(peer) === socket) this.#handshakes.delete(peer);
    });
    return true;
  }

  #handshakeFailed(error: NodeJS.ErrnoException & { reason?: string }, client: TLSSocket): void {
    // A TCP probe hangs up without a word, and that is no failure.
    if (error.code !== 'ECONNRESET') this.#fail('handshake_failed', peerOf(client), error.reason ?? error.message);
    client.destroy();
  }

  #forward(client: TLSSocket): void {
    const { route, connections, traffic, handshakeMs, lingerMs } = this.#context;
    // Node leaves a socket open after some TLS errors. The relay acts on its close.
    client.on('error', () => client.destroy());
    const peer = peerOf(client);
    const socket = this.#handshakes.get(peer);
    this.#handshakes.delete(peer);
    const refusal = this.#refusal(client);
    if (refusal) this.#fail('client_refused', peer, refusal);
    if (refusal || !socket) return void client.destroy();

    connections.establish(socket, client);
    const connected = (error?: Error): void => {
      if (!error) return void traffic.count('forwarded');
      const why = (error as NodeJS.ErrnoException).code ?? error.message;
      this.#fail('app_unreachable', peer, `the app does not accept on port ${route.appPort} of loopback: ${why}`);
    };
    relay(client, { appPort: route.appPort, traffic, connectMs: handshakeMs, lingerMs, connected });
  }

  #refusal(client: TLSSocket): string | undefined {
    const { checkClient, clock } = this.#context;
    if (!checkClient) return undefined;
    const leaf = client.getPeerX509Certificate();
    if (!leaf) return 'the client sent no certificate';
    if (!client.authorized) return `the client's certificate does not verify: ${client.authorizationError}`;
    try {
      return checkClient(leaf, clock.now());
    } catch (error) {
      return `the client's certificate cannot be read: ${messageOf(error)}`;
    }
  }

  #fail(result: Outcome, peer: string, reason: string): void {
    this.#context.traffic.count(result);
    this.#context.warn(result, { peer, reason });
  }
}

function peerOf({ remoteAddress, remotePort }: Socket): string {
  return remoteAddress ? `${remoteAddress} port ${remotePort}` : 'unknown';
}
