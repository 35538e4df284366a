/** Shows a waiting sidecar that this replica still runs. The kernel of a hung replica keeps its connections open. */

import type { FastifyReply, FastifyRequest } from 'fastify';
import { HEARTBEAT_HEADER, MAX_WAIT_SECONDS, MIN_HEARTBEAT_MS } from '../../shared/contract/protocol.ts';

/** An `onRequest` hook. An interim response leaves the status and the body of the real answer free. */
export function sendHeartbeats(
  request: Pick<FastifyRequest, 'headers' | 'socket'>,
  reply: Pick<FastifyReply, 'header' | 'raw'>,
  done: () => void,
): void {
  const asked = Number(request.headers[HEARTBEAT_HEADER]);
  if (asked > 0) {
    const intervalMs = Math.max(Math.min(asked, MAX_WAIT_SECONDS * 1000), MIN_HEARTBEAT_MS);
    const timer = setInterval(() => {
      // A pipelined call whose turn never came gets no `close` event.
      if (reply.raw.headersSent || request.socket.destroyed) clearInterval(timer);
      else reply.raw.writeProcessing();
    }, intervalMs).unref();
    reply.raw.on('close', () => clearInterval(timer));
    // A sidecar of release 0.2.0 takes silence for a hung replica only after an answer with this header.
    reply.header(HEARTBEAT_HEADER, intervalMs);
  }
  done();
}
