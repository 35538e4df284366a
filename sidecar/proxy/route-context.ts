/** What the routes of one credential share, in both directions. */
import type { Socket } from 'node:net';
import type { Clock } from '../../shared/process/clock.ts';
import type { Connection, Connections } from './connections.ts';
import type { Outcome, Traffic } from './metrics.ts';
import { cut, type RelayContext } from './relay.ts';

export interface RouteContext extends RelayContext {
  connections: Connections;
  clock: Clock;
  /** For a handshake, and again for the other side to accept. */
  handshakeMs: number;
  /** Counts and logs a connection that was not forwarded, or was ended. */
  fail(result: Outcome, peer: string, reason: string): void;
}

const LIMIT_FIXES = {
  connections: 'all connections are in use: raise podtls.io/proxy-max-connections',
  buffers: 'too much data waits for receivers that do not read: raise podtls.io/proxy-max-connections',
};

export function connectionOf(client: Socket, { fail }: RouteContext): Connection {
  const address = client.remoteAddress ?? 'unknown';
  const giveWay: Connection['giveWay'] = (limit) => {
    fail('over_limit', address, LIMIT_FIXES[limit]);
    cut(client);
  };
  return { address, client, giveWay };
}

export function countWhileOpen(socket: Socket, { open }: Traffic): void {
  open.inc();
  socket.once('close', () => open.dec());
}
