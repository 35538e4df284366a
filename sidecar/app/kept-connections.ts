/**
 * Recognizes a client that has had no need of its new key. Prometheus 2.34, for one, reads `ca.crt` for each request, but
 * its key only for a new connection, and keeps its connections open. By reads alone it looks like an app that never rereads.
 */
import { readFileSync } from 'node:fs';
import { ipToBytes } from '../../shared/values/ip.ts';
import type { Context } from '../context.ts';

const SOCKET_TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
const [ESTABLISHED, LISTENING] = ['01', '0A'];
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
  const sockets = SOCKET_TABLES.flatMap(rowsOf).map((row) => {
    const [, localIp = '', localPort, remoteIp, remotePort = '', state, ...rest] = row.trim().split(/:? +|:/);
    return { localIp, localPort, remoteIp, remotePort: Number.parseInt(remotePort, 16), state, inode: rest[7] ?? '' };
  });
  const listening = new Set(sockets.filter(({ state }) => state === LISTENING).map(({ localPort }) => localPort));
  // The kernel prints an address as 32-bit words, and an IPv6 socket's IPv4 address as the last of four.
  const own = podIPs.map((ip) => ipToBytes(ip).swap32().toString('hex').toUpperCase());
  return sockets
    .filter(({ state, localPort }) => state === ESTABLISHED && !listening.has(localPort))
    .filter(({ localIp, remoteIp }) => localIp !== remoteIp && own.some((ip) => localIp.endsWith(ip)))
    .filter(({ remotePort }) => remotePort !== issuerPort)
    .map(({ inode }) => inode);
}

function rowsOf(table: string): string[] {
  try {
    return readFileSync(table, 'utf8').trim().split('\n').slice(1);
  } catch {
    // A kernel without IPv6 has no table for it.
    return [];
  }
}
