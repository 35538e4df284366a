/** Carries one connection between the socket that we accepted and the one that we dialled. Either may be the one with TLS. */
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { BufferBudget } from './buffer-budget.ts';
import type { Connection } from './connections.ts';
import type { Traffic } from './metrics.ts';
import { type Peer, pump, streamPeer } from './pump.ts';

/** Keep-alive finds a peer that has vanished. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 10_000 };

export interface RelayContext {
  budget: BufferBudget;
  traffic: Traffic;
  /** How long a connection may stay silent once either side has finished. */
  lingerMs(): number;
}

/** Each direction stops reading while the other side is behind, and ends by itself, so half-close passes through. */
export function relay(connection: Connection, peer: Peer, { budget, traffic, lingerMs }: RelayContext): void {
  const [client, server, { bytes }] = [connection.client, peer.socket, traffic];
  traffic.count('forwarded');
  // A failure must not look like the end of the data, so it gets no orderly close. What the server has sent still goes out.
  server.on('error', () => {
    if (client.writableEnded) client.destroySoon();
    else if (client.writableLength === 0) cut(client);
    else client.write('', () => cut(client));
  });
  const clientClosed = (): void => {
    if (!server.writableEnded) cut(server);
    else if (!server.readableEnded) server.destroy();
  };
  if (client.destroyed) return void clientClosed();
  client.once('close', clientClosed);

  const [toServer, toClient] = [pump(client, server, connection, budget), pump(server, client, connection, budget)];
  peer.readInto((chunk) => {
    bytes.toClient += chunk.length;
    return toClient(chunk);
  });
  streamPeer(client, budget).readInto((chunk) => {
    bytes.fromClient += chunk.length;
    return toServer(chunk);
  });
  passEnd(client, server);
  passEnd(server, client);

  // A client that has closed looks like one that has only finished sending, so silence is all that tells them apart.
  const linger = (): Socket => client.setTimeout(lingerMs());
  if (client.readableEnded) linger();
  client.once('end', linger).once('finish', linger);
  client.on('timeout', () => {
    // A paused client is silent only because the server is slow to read.
    if (client.isPaused() && !client.readableEnded) linger();
    else client.destroy();
  });
}

/** Ends a connection so that its peer sees a failure: TLS lacks its closing message, and TCP gets a reset. */
export function cut(socket: Socket): void {
  if (socket instanceof TLSSocket || socket.destroyed || socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}

function passEnd(source: Socket, target: Socket): void {
  if (source.readableEnded) target.end();
  else source.once('end', () => target.end());
}
