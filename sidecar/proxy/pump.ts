/** One direction of a connection. It holds two reads at most, however slow the receiver is. */
import type { OnReadOpts, Socket } from 'node:net';
import { type BufferBudget, READ_SIZES } from './buffer-budget.ts';
import type { Connection } from './connections.ts';

/** Gets a chunk that is valid only during the call, and returns false if its source must pause. */
export type Sink = (chunk: Buffer) => boolean;

/** A socket, and the way to read it. */
export interface Peer<S extends Socket = Socket> {
  socket: S;
  readInto(sink: Sink): void;
}

/** Every read of a socket that we have dialled lands here, and is copied at once. */
const READ_BUFFER = Buffer.allocUnsafeSlow(Math.max(...READ_SIZES));
const READ_VIEWS = new Map(READ_SIZES.map((size) => [size, READ_BUFFER.subarray(0, size)]));
/** Node cuts smaller buffers from a shared slab, which is cheap. */
const SMALL_BYTES = 4096;
const TLS_RECORD_BYTES = 16 * 1024;
const MAX_SPARE_BYTES = 4 * 2 ** 20;

/**
 * V8 frees a buffer that has waited for a write only in a full collection, which it puts off until some 64 MiB have
 * piled up. That is more than a sidecar can spare, so buffers are used again. There is a list for each power of two.
 */
const spare = new Map<number, Buffer[]>();

/** The sink sends a copy of each chunk to `target`. A `source` that it has paused is resumed from here. */
export function pump(source: Socket, target: Socket, connection: Connection, budget: BufferBudget): Sink {
  let pending = 0;
  /** The source is paused while this is not 0. */
  let heldBytes = 0;
  const sent = (): void => {
    if (--pending > 0 || heldBytes === 0) return;
    budget.release(connection, heldBytes);
    heldBytes = 0;
    source.resume();
  };
  return (chunk) => {
    pending++;
    if (chunk.length < SMALL_BYTES) target.write(Buffer.from(chunk), sent);
    else writeFromSpare(chunk, target, sent);
    // A write that the kernel took at once leaves nothing to wait for.
    if (target.writableLength === 0 || (pending === 1 && chunk.length < SMALL_BYTES)) return true;
    heldBytes += chunk.length;
    budget.hold(connection, chunk.length);
    return false;
  };
}

function writeFromSpare(chunk: Buffer, target: Socket, sent: () => void): void {
  const size = 2 ** Math.ceil(Math.log2(chunk.length));
  const list = spare.get(size) ?? [];
  spare.set(size, list);
  const buffer = list.pop() ?? Buffer.allocUnsafeSlow(size);
  target.write(buffer.subarray(0, chunk.copy(buffer)), (error) => {
    // After a failure, Node may not have let go of it yet.
    if (!error && list.length * size < MAX_SPARE_BYTES) list.push(buffer);
    sent();
  });
}

/** For a socket that Node has made, and so reads as a stream. What a read has beyond its share of `budget` is put back. */
export function streamPeer<S extends Socket>(socket: S, budget?: BufferBudget): Peer<S> {
  const readInto = (sink: Sink): void => {
    socket.resume().on('data', (chunk: Buffer) => {
      const size = chunk.length > TLS_RECORD_BYTES && budget ? Math.max(budget.readBytes, TLS_RECORD_BYTES) : Infinity;
      if (chunk.length <= size) return sink(chunk) || socket.pause();
      socket.pause().unshift(chunk.subarray(size));
      return sink(chunk.subarray(0, size)) && socket.resume();
    });
  };
  return { socket, readInto };
}

/** For a socket that `dial` makes. Its reads take no memory of their own, and keep within the budget. */
export function dialledPeer<S extends Socket>(budget: BufferBudget, dial: (onread: OnReadOpts) => S): Peer<S> {
  // What comes with the end of a handshake may be read before there is a sink.
  const early: Buffer[] = [];
  let take: Sink = (chunk) => early.push(Buffer.from(chunk)) > 0;
  const socket = dial({
    buffer: () => READ_VIEWS.get(budget.readBytes) ?? READ_BUFFER,
    callback: (length) => take(READ_BUFFER.subarray(0, length)),
  });
  const readInto = (sink: Sink): void => {
    take = sink;
    for (const chunk of early.splice(0)) sink(chunk);
  };
  return { socket, readInto };
}
