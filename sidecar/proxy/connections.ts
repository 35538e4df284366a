/** Shares one credential's places and buffers among its clients, so that none can lock another out. */
import type { Socket } from 'node:net';
import { ByAddress } from './by-address.ts';

/** Handshakes get the free places, and at least this many, so that a newcomer can show that it deserves a place. */
const MIN_HANDSHAKES = 64;

export interface Connection {
  address: string;
  /** The accepted socket. */
  client: Socket;
  /** Ends the connection to make room, and says which limit was reached. */
  giveWay(limit: 'connections' | 'buffers'): void;
}

export class Connections {
  readonly #limit: number;
  readonly #handshaking = new ByAddress<Connection>();
  readonly #established = new ByAddress<Connection>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  get count(): number {
    return this.#established.size;
  }

  /**
   * Takes a connection that has yet to prove itself. Only another such connection gives way to it, so a stranger cannot
   * end those of admitted clients.
   */
  admit(connection: Connection): boolean {
    if (!this.#hasPlaceFor(connection.address)) return refuse(connection);
    const room = Math.max(this.#limit - this.#established.size, Math.min(MIN_HANDSHAKES, this.#limit));
    if (this.#handshaking.size >= room) makeRoom(this.#handshaking);
    enter(this.#handshaking, connection);
    return true;
  }

  /** Takes the connection out of those that have yet to prove themselves. */
  release(connection: Connection): void {
    this.#handshaking.delete(connection.address, connection);
  }

  /** At the limit, the address with most connections gives way. If that is the newcomer's own, the newcomer does. */
  establish(connection: Connection): boolean {
    if (!this.#hasPlaceFor(connection.address)) return refuse(connection);
    if (this.#established.size >= this.#limit) makeRoom(this.#established);
    enter(this.#established, connection);
    return true;
  }

  /** Lets open connections finish for up to `limitMs`. One whose server has finished gets `lingerMs`. */
  async drain(limitMs: number, lingerMs: number): Promise<void> {
    for (const { client } of this.#handshaking.all()) client.destroy();
    const open = this.#established.all().map(({ client }) => client);
    for (const client of open) if (client.writableFinished) client.setTimeout(lingerMs);
    const deadline = setTimeout(() => {
      for (const client of open) client.destroy();
    }, limitMs);
    await Promise.all(open.map((client) => new Promise((closed) => client.once('close', closed))));
    clearTimeout(deadline);
  }

  #hasPlaceFor(address: string): boolean {
    const established = this.#established;
    if (established.size < this.#limit) return true;
    const busiest = established.oldestOfBusiest();
    // With only one more than the newcomer's address, the two would take the place from each other in turn.
    return busiest !== undefined && established.countOf(busiest.address) > established.countOf(address) + 1;
  }
}

function enter(places: ByAddress<Connection>, connection: Connection): void {
  places.add(connection.address, connection);
  connection.client.once('close', () => places.delete(connection.address, connection));
}

function makeRoom(places: ByAddress<Connection>): void {
  const busiest = places.oldestOfBusiest();
  if (!busiest) return;
  places.delete(busiest.address, busiest.item);
  busiest.item.giveWay('connections');
}

function refuse(connection: Connection): false {
  connection.giveWay('connections');
  return false;
}
