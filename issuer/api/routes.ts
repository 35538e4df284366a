/** The `/v1` protocol over HTTP. */

import type { Server } from 'node:https';
import { finished } from 'node:stream/promises';
import type { FastifyError, FastifyInstance, FastifyReply } from 'fastify';
import { type RefusalBody, ROUTES } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { RateLimiter } from '../budgets/rate-limiter.ts';
import { Bodies } from './bodies.ts';
import { Connections } from './connections.ts';
import type { ApiContext } from './context.ts';
import { recordRefusal, toRefusal } from './errors.ts';
import { sendHeartbeats } from './heartbeat.ts';
import { issueAndRecord } from './issue.ts';
import type { LongPolls } from './long-polls.ts';
import { askForEviction, reportReload, reportServed } from './previous-release.ts';
import { credentialCall, evictionCall, offerCall, reloadCall, servedCall } from './schemas.ts';
import type { TokenAuthenticator } from './tokens/authenticator.ts';
import type { Caller } from './tokens/caller.ts';

declare module 'fastify' {
  interface FastifyRequest {
    caller: Caller;
  }
}

export interface Guards {
  limiter: RateLimiter;
  polls: LongPolls;
  tokens: TokenAuthenticator;
}

/** A caller that floods us waits for each answer, so delaying the refusal slows it down. */
const THROTTLE_PAUSE_MS = 250;
const DRAIN_MS = 3000;
/** Room for connections that hold no poll. */
const SPARE_CONNECTIONS = 1000;
const RETRY_AFTER_SECONDS: Partial<Record<Refusal['code'], number>> = { Throttled: 1, Unavailable: 1, Overloaded: 3 };

export function addRoutes(
  server: FastifyInstance<Server>,
  context: ApiContext,
  { limiter, polls, tokens }: Guards,
): void {
  const { clock, settings, signal } = context;
  const bodies = new Bodies(context);
  const connections = new Connections(server.server, settings.maxPolls + SPARE_CONNECTIONS);

  server.removeAllContentTypeParsers();
  server.addContentTypeParser('application/json', { parseAs: 'string' }, (_request, text, done) => done(null, text));

  server.decorateRequest('caller');
  // First, so that a slow check of the token does not look like a hung replica.
  server.addHook('onRequest', sendHeartbeats);
  // This runs before the body is read, so an unauthenticated caller costs no parsing.
  server.addHook('onRequest', async (request, reply) => {
    if (request.is404) throw new Refusal('UnknownRoute', `POST to one of ${Object.values(ROUTES).join(', ')}`);
    if (signal.aborted) throw new Refusal('Unavailable', 'this issuer is stopping');
    try {
      request.caller = await tokens.callerOf(request.headers.authorization, request.socket.remoteAddress ?? '');
      connections.belongsTo(request.socket, request.caller.namespace);
      if (!limiter.allows(request.caller.podUid))
        throw new Refusal('Throttled', `the pod makes more than ${settings.perPod.perSecond} calls a second`);
      await bodies.admit(request, reply);
    } catch (error) {
      await clock.sleep(THROTTLE_PAUSE_MS);
      throw error;
    }
  });

  server.post(ROUTES.offer, async (request, reply) => {
    const stop = new AbortController();
    reply.raw.once('close', () => reply.sent || stop.abort());
    const call = await bodies.read(request, offerCall);
    bodies.release(request);
    const { version, outcome } = await polls.hold(request.caller, call, stop);
    if (outcome instanceof Refusal) return refuse(reply, outcome, version);
    return version === call.known ? reply.code(204).send() : outcome;
  });

  server.post(ROUTES.credential, async (request, reply) => {
    const cancel = new AbortController();
    const abort = (): void => cancel.abort(new Refusal('Unavailable', 'this issuer is stopping'));
    signal.addEventListener('abort', abort);
    reply.raw.once('close', () => reply.sent || abort());
    try {
      const call = await bodies.read(request, credentialCall);
      return await issueAndRecord(context, request.caller, call, cancel.signal);
    } finally {
      signal.removeEventListener('abort', abort);
    }
  });

  server.post(ROUTES.served, async (request, reply) => {
    await reportServed(context, request.caller, await bodies.read(request, servedCall));
    return reply.code(204).send();
  });

  server.post(ROUTES.reload, async (request, reply) => {
    await reportReload(context, request.caller, await bodies.read(request, reloadCall));
    return reply.code(204).send();
  });

  server.post(ROUTES.eviction, async (request, reply) => {
    await askForEviction(context, request.caller, await bodies.read(request, evictionCall));
    return reply.code(204).send();
  });

  server.setErrorHandler(async (error: FastifyError, request, reply) => {
    const refusal = toRefusal(error);
    // A sidecar hangs up on its poll when its pod ends, or when it has more to report. That is no error of the issuer's.
    if (!request.socket.destroyed || refusal.code !== 'Unavailable') recordRefusal(context, refusal);
    // Closing a connection with unread bytes resets it, and the caller would lose the reason.
    if (!request.raw.complete)
      await finished(request.raw.resume(), { signal: AbortSignal.timeout(DRAIN_MS) }).catch(() => {});
    return refuse(reply, refusal);
  });
}

function refuse(
  reply: Pick<FastifyReply, 'header' | 'code' | 'send'>,
  { status, code, message }: Refusal,
  version?: string,
): unknown {
  const retryAfter = RETRY_AFTER_SECONDS[code];
  if (retryAfter) reply.header('retry-after', retryAfter);
  // A new connection may reach a replica that can serve the call.
  if (status === 503) reply.header('connection', 'close');
  reply.code(status);
  return reply.send({ code, message, version } satisfies RefusalBody);
}
