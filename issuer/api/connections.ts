import type { Server } from 'node:https';
import type { Socket } from 'node:net';
import { type Holding, Shares } from '../budgets/shares.ts';

interface Connection extends Holding {
  /** Undefined until a call on this connection has shown a valid token. */
  namespace?: string;
}

/**
 * Bounds the open connections, which take memory. Those of known pods are shared between namespaces, and the others
 * between addresses, so that a new connection always gets in, at the cost of whoever holds most.
 */
export class Connections {
  readonly #known: Shares<Connection>;
  readonly #unknown: Shares<Connection>;
  /** By address and port, which a TCP socket has in common with the TLS socket on top of it. */
  readonly #open = new Map<string, Connection>();

  constructor(server: Server, capacity: number) {
    this.#known = new Shares(capacity);
    this.#unknown = new Shares(capacity);
    server.on('connection', (socket: Socket) => {
      const [key, address] = [keyOf(socket), socket.remoteAddress ?? ''];
      const connection: Connection = { drop: () => socket.destroy() };
      this.#open.set(key, connection);
      this.#unknown.add(address, connection, 0);
      socket.on('close', () => {
        if (this.#open.get(key) === connection) this.#open.delete(key);
        if (connection.namespace) this.#known.delete(connection.namespace, connection);
        else this.#unknown.delete(address, connection);
      });
    });
  }

  belongsTo(socket: Socket, namespace: string): void {
    const connection = this.#open.get(keyOf(socket));
    if (!connection || connection.namespace) return;
    this.#unknown.delete(socket.remoteAddress ?? '', connection);
    connection.namespace = namespace;
    this.#known.add(namespace, connection, 0);
  }
}

function keyOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress} ${remotePort}`;
}
