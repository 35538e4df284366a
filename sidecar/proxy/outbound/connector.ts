/** One route of `podtls.io/connect`: the app dials loopback in plain text, and the sidecar dials the server over TLS. */
import { once } from 'node:events';
import { connect, createServer, isIP, type Server, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls, type SecureContext, type TLSSocket } from 'node:tls';
import type { ConnectRoute } from '../../../shared/contract/proxy.ts';
import { PROTOCOLS } from '../../app/start-tls.ts';
import type { Connection } from '../connections.ts';
import { dialledPeer, type Peer, streamPeer } from '../pump.ts';
import { cut, relay, SOCKET_OPTIONS } from '../relay.ts';
import { connectionOf, countWhileOpen, type RouteContext } from '../route-context.ts';
import { ConnectFailures } from './failures.ts';
import { expectsGreeting, readGreeting, readStartup } from './postgres.ts';

interface Identity {
  secureContext: SecureContext;
  /** From a server that passed verification. It goes with the context, so no session outlives a change of certificate or trust. */
  session?: Buffer;
}

/** One connection on its way to the relay. */
interface Attempt {
  client: Socket;
  identity: Identity;
  /** Aborts when the time is up, or the app has gone. */
  signal: AbortSignal;
  /** Whether the server has accepted the TCP connection. */
  isReached: boolean;
}

export class Connector {
  readonly route: ConnectRoute;
  readonly failures: ConnectFailures;
  readonly #context: RouteContext;
  #identity: Identity | undefined;

  constructor(route: ConnectRoute, context: RouteContext) {
    this.route = route;
    this.#context = context;
    this.failures = new ConnectFailures(route, context.clock);
  }

  /** A server for one loopback address. */
  createServer(): Server {
    return createServer({ ...SOCKET_OPTIONS, allowHalfOpen: true }, (client) => void this.#accept(client));
  }

  /** For new connections. Open ones go on. */
  use(secureContext: SecureContext): void {
    this.#identity = { secureContext };
  }

  async #accept(client: Socket): Promise<void> {
    const { connections, traffic, handshakeMs } = this.#context;
    client.on('error', () => {});
    if (!this.#identity) return cut(client);
    const connection = connectionOf(client, this.#context);
    if (!connections.establish(connection)) return;
    countWhileOpen(client, traffic);

    const giveUp = new AbortController();
    const appHasGone = (): void => giveUp.abort();
    const deadline = setTimeout(() => giveUp.abort(new Error(`no answer in ${handshakeMs / 1000}s`)), handshakeMs);
    client.once('close', appHasGone);
    const attempt = { client, identity: this.#identity, signal: giveUp.signal, isReached: false };
    try {
      const peer = await (this.route.protocol === 'postgres' ? this.#dialPostgres(attempt) : this.#dial(attempt));
      if (peer) this.#forward(connection, peer);
    } catch (error) {
      if (!client.destroyed) this.#failed(giveUp.signal.aborted ? giveUp.signal.reason : error, attempt.isReached);
      giveUp.abort();
      cut(client);
    } finally {
      clearTimeout(deadline);
      client.off('close', appHasGone);
    }
  }

  async #dial(attempt: Attempt): Promise<Peer<TLSSocket>> {
    const { host, port } = this.route;
    const peer = dialledPeer(this.#context.budget, (onread) => {
      const options = { ...this.#tlsOptions(attempt), host, port, onread, autoSelectFamily: true };
      return watched(connectTls(options), attempt);
    });
    await once(peer.socket, 'secureConnect', attempt);
    peer.socket.once('session', (session) => Object.assign(attempt.identity, { session }));
    return peer;
  }

  /** Gives nothing if the app says nothing that PostgreSQL would understand, which is no failure of the server's. */
  async #dialPostgres(attempt: Attempt): Promise<Peer<TLSSocket> | undefined> {
    const { client, signal } = attempt;
    const hangUp = (): void => cut(client);
    signal.addEventListener('abort', hangUp);
    const startup = await readStartup(client).catch(hangUp);
    signal.removeEventListener('abort', hangUp);
    if (!startup) return undefined;

    const { host, port } = this.route;
    const socket = watched(connect({ host, port, allowHalfOpen: true }), attempt);
    await once(socket, 'connect', attempt);
    await PROTOCOLS.postgres.askForTls?.(socket, signal);
    const server = watched(connectTls({ ...this.#tlsOptions(attempt), host, socket }), attempt);
    await once(server, 'secureConnect', attempt);
    server.write(startup);
    if (expectsGreeting(startup)) client.write(await readGreeting(server));
    return streamPeer(server);
  }

  #tlsOptions({ identity }: Attempt): ConnectionOptions & { allowHalfOpen: true } {
    const { host } = this.route;
    // Stated, since a variable that another webhook sets in every container could turn verification off.
    return { ...identity, servername: isIP(host) ? undefined : host, rejectUnauthorized: true, allowHalfOpen: true };
  }

  #forward(connection: Connection, peer: Peer<TLSSocket>): void {
    this.failures.worked();
    // Under TLS 1.3 a server refuses our certificate only after our side of the handshake has ended.
    peer.socket.on(
      'error',
      (error: NodeJS.ErrnoException) => /_ALERT_/.test(`${error.code}`) && this.#failed(error, true),
    );
    relay(connection, peer, this.#context);
  }

  #failed(error: unknown, isReached: boolean): void {
    const cause = this.failures.failed(error, isReached);
    const { host, port } = this.route;
    this.#context.fail(isReached ? 'handshake_failed' : 'server_unreachable', `${host} port ${port}`, cause);
  }
}

/** Ties a new socket to its attempt. */
function watched<S extends Socket>(socket: S, attempt: Attempt): S {
  attempt.signal.addEventListener('abort', () => socket.destroy());
  socket.setNoDelay().setKeepAlive(true, SOCKET_OPTIONS.keepAliveInitialDelay);
  socket.on('error', () => socket.destroy());
  return socket.once('connect', () => {
    attempt.isReached = true;
  });
}
