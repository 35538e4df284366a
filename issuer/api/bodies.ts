/** Reads calls' bodies within the budgets of the caller's namespace: memory for large ones, and time for parsing. */

import type { FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { ConcurrencyLimiter } from '../budgets/concurrency-limiter.ts';
import type { ApiContext } from './context.ts';
import { notJson } from './errors.ts';
import { readBody } from './schemas.ts';

type Request = Pick<FastifyRequest, 'caller' | 'headers' | 'socket' | 'body'>;

/** The only body that exceeds this size is a batch of CSRs for outside machines. */
const SMALL_BYTES = 16_384;
/** This time is longer than the timeout of an external signer. */
const MAX_HOLD_MS = 35_000;

export class Bodies {
  readonly #context: ApiContext;
  readonly #large = new ConcurrencyLimiter({ what: 'large calls', total: 32, perNamespace: 4, waiting: 200 });
  readonly #slots = new WeakMap<Request, AbortController>();

  constructor(context: ApiContext) {
    this.#context = context;
  }

  /** Resolves when the body may be received. A large one keeps its slot until the answer, or until `release`. */
  admit(request: Request, reply: Pick<FastifyReply, 'raw'>): Promise<void> | undefined {
    if (Number(request.headers['content-length']) <= SMALL_BYTES) return undefined;
    const slot = new AbortController();
    this.#slots.set(request, slot);
    reply.raw.once('close', () => slot.abort());
    return new Promise((admitted, refused) => {
      const hold = async (): Promise<void> => {
        admitted();
        if (!request.socket.destroyed) await this.#context.clock.sleep(MAX_HOLD_MS, slot.signal);
      };
      this.#large.run(request.caller, hold).catch(refused);
    });
  }

  release(request: Request): void {
    this.#slots.get(request)?.abort();
  }

  read<T>(request: Request, schema: z.ZodType<T>): Promise<T> {
    // A long poll would otherwise keep the body's text in memory.
    const { body } = request;
    request.body = undefined;
    const urgent = !this.#slots.has(request);
    return this.#context.cpu.run({ namespace: request.caller.namespace, urgent }, () => readBody(schema, parse(body)));
  }
}

function parse(body: unknown): unknown {
  try {
    return JSON.parse(body as string);
  } catch {
    throw notJson();
  }
}
