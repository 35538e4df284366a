import type { Server } from 'node:https';
import Fastify, { type FastifyInstance, LogController } from 'fastify';
import { Counter, Histogram, type Registry } from 'prom-client';
import { loggerOptions } from '../../shared/process/log.ts';
import { type ServingPair, sameLogger } from '../../shared/process/serving.ts';
import type { ClusterFacts, InjectionSettings } from '../settings.ts';
import { type Body, BodyReader } from './body.ts';
import { encodeAnswer, type Result, refusal, review } from './review.ts';

export const ADMISSION_ROUTE = '/mutate';

export interface WebhookOptions {
  settings: InjectionSettings;
  factsFor(namespace: string): ClusterFacts;
  tls: ServingPair;
  registry: Registry;
  logLevel: string;
  /** Once it aborts, each answer closes its connection, so that the API server moves to another replica. */
  draining: AbortSignal;
}

export function createWebhookServer({
  settings,
  factsFor,
  tls,
  registry,
  logLevel,
  draining,
}: WebhookOptions): FastifyInstance<Server> {
  const registers = [registry];
  // Plain numbers that a scrape reads, since a labelled counter checks and hashes its labels at each call.
  const admissions: Record<Result, number> = { injected: 0, unchanged: 0, refused: 0, error: 0 };
  new Counter({
    name: 'podtls_admissions_total',
    help: 'Admission reviews, by result.',
    labelNames: ['result'],
    registers,
    collect() {
      this.reset();
      for (const [result, count] of Object.entries(admissions)) this.inc({ result }, count);
    },
  });
  const duration = new Histogram({
    name: 'podtls_admission_duration_seconds',
    help: 'Time taken to decide on one admission review.',
    buckets: [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25],
    registers,
  });

  const server = Fastify({
    https: tls,
    logger: loggerOptions(logLevel),
    logController: new LogController({ disableRequestLogging: true }),
    childLoggerFactory: sameLogger,
    requestTimeout: 30_000,
    // Longer than the API server keeps an idle connection, so that it never sends on one that we are closing.
    keepAliveTimeout: 120_000,
    // A review that arrives during shutdown is answered: a 503 would refuse the pod.
    return503OnClosing: false,
  });

  function decide({ request, excess }: Body): string | undefined {
    if (typeof request?.uid !== 'string') return undefined;
    const { uid, namespace = '', object } = request;
    const began = performance.now();
    // Two spreads would have Node 20 make new hidden classes for each review, which only a full collection frees.
    const context = Object.assign({}, settings, factsFor(namespace));
    const { result, response } = excess ? refusal(uid, excess) : review(request, context);
    duration.observe((performance.now() - began) / 1000);
    admissions[result]++;
    if (response.status) {
      const pod = (object?.metadata?.name ?? object?.metadata?.generateName)?.slice(0, 253);
      server.log.warn({ namespace, pod, reason: response.status.message }, 'pod refused');
    }
    return encodeAnswer(response);
  }

  // The route reads the body by itself.
  const bodies = new BodyReader();
  server.addContentTypeParser('application/json', (_request, _stream, done) => done(null));
  server.post(ADMISSION_ROUTE, async ({ raw }, reply) => {
    const { text, isLarge } = await bodies.exchange(raw, decide);
    if (draining.aborted || isLarge) reply.header('connection', 'close');
    if (!text) return reply.code(400).send({ message: 'expected an AdmissionReview' });
    return reply.type('application/json').send(text);
  });
  server.addHook('onError', async () => void admissions.error++);
  return server;
}
