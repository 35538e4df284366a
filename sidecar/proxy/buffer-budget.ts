/** One budget for all data that waits in the sidecar for a slow receiver. It is the memory that open connections leave unused. */
import { PROXY_MIB_PER_CONNECTION } from '../../shared/contract/proxy.ts';
import { ByAddress } from './by-address.ts';
import type { Connection, Connections } from './connections.ts';

/** Largest first. */
export const READ_SIZES = [64, 32, 16, 8, 4].map((kibibytes) => kibibytes * 1024);
const OPEN_CONNECTION_BYTES = 64 * 1024;
const MIN_BUDGET_BYTES = 8 * 2 ** 20;
/** Beside each chunk that waits, Node holds about twice as much: its encrypted form, and the next read. */
const COPIES = 3;
/** TLS keeps a buffer as large as a connection's largest write, and earlier connections had larger shares. So reads get only a part. */
const READS_SHARE = 1 / 20;

export class BufferBudget {
  readonly #connections: Connections;
  readonly #allowedBytes: number;
  /** The connections that have data waiting, the longest first. */
  readonly #stalled = new ByAddress<Connection>();
  readonly #waiting = new Map<Connection, number>();
  #waitingBytes = 0;

  constructor(connections: Connections, maxConnections: number) {
    this.#connections = connections;
    this.#allowedBytes = maxConnections * PROXY_MIB_PER_CONNECTION * 2 ** 20;
  }

  /** How much a connection may read at once, where Node leaves that to us: the more are open, the less. */
  get readBytes(): number {
    const share = (Math.max(this.#allowedBytes, MIN_BUDGET_BYTES) * READS_SHARE) / this.#connections.count;
    return READ_SIZES.find((size) => size <= share) ?? Math.min(...READ_SIZES);
  }

  /** Over the budget, the address with most stalled connections loses the one that has waited longest. */
  hold(connection: Connection, bytes: number): void {
    if (!this.#waiting.has(connection)) this.#stalled.add(connection.address, connection);
    this.#waiting.set(connection, (this.#waiting.get(connection) ?? 0) + bytes);
    this.#waitingBytes += bytes;
    const budget = Math.max(this.#allowedBytes - this.#connections.count * OPEN_CONNECTION_BYTES, MIN_BUDGET_BYTES);
    while (this.#waitingBytes * COPIES > budget) {
      const longest = this.#stalled.oldestOfBusiest()?.item;
      if (!longest) return;
      this.release(longest, Infinity);
      longest.giveWay('buffers');
    }
  }

  release(connection: Connection, bytes: number): void {
    const held = this.#waiting.get(connection) ?? 0;
    this.#waitingBytes -= Math.min(bytes, held);
    if (held > bytes) this.#waiting.set(connection, held - bytes);
    else if (this.#waiting.delete(connection)) this.#stalled.delete(connection.address, connection);
  }
}
