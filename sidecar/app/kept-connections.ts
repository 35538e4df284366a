/**
 * Recognizes a client that has had no need of its new key. Prometheus 2.34, for one, reads `ca.crt` for each request, but
 * its key only for a new connection, and keeps its connections open. By reads alone it looks like an app that never rereads.
 */
import type { Context } from '../context.ts';
import { readSocketTable, type SocketRow } from './socket-table.ts';

const MAX_RECONNECT_MS = 300_000;

export class KeptConnections {
  readonly #context: Context;
  #olderThanKey = new Set<string>();
  #reconnectMs = 0;
  #openAt = -Infinity;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Whether such a connection was open so lately that the app may not have made its next one yet. */
  get wasAnyOpen(): boolean {
    return this.#context.clock.now() - this.#openAt < this.#reconnectMs;
  }

  keyChanged(lifetimeMs: number): void {
    this.#olderThanKey = new Set(outgoingConnections(this.#context));
    this.#reconnectMs = Math.min(lifetimeMs / 10, MAX_RECONNECT_MS);
  }

  /** Finds out whether a connection from before the present key is still open. */
  look(): void {
    const now = this.#context.clock.now();
    if (this.#olderThanKey.size === 0 || now - this.#openAt < this.#reconnectMs / 4) return;
    this.#olderThanKey = new Set(outgoingConnections(this.#context).filter((inode) => this.#olderThanKey.has(inode)));
    if (this.#olderThanKey.size > 0) this.#openAt = now;
  }
}

/** The sockets' inodes, for the connections that the pod has made to others than itself and the issuer. */
function outgoingConnections({ podIPs, issuerPort }: Context): string[] {
  const sockets = readSocketTable();
  const listening = new Set(
    sockets.filter(({ isListening }) => isListening).map(({ local }) => `${local.ip} ${local.port}`),
  );
  const isIncoming = ({ ip, port }: SocketRow['local']): boolean =>
    [ip, '0.0.0.0', '::'].some((address) => listening.has(`${address} ${port}`));
  return sockets
    .filter(({ isEstablished, local }) => isEstablished && !isIncoming(local) && podIPs.includes(local.ip))
    .filter(({ local, remote }) => local.ip !== remote.ip && remote.port !== issuerPort)
    .map(({ inode }) => inode);
}
