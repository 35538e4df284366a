import type { Server } from 'node:https';
import Fastify, { type FastifyInstance, LogController } from 'fastify';
import { Counter, Histogram, type Registry } from 'prom-client';
import { loggerOptions } from '../../shared/process/log.ts';
import { CIPHERS, type ServingPair } from '../../shared/process/serving.ts';
import type { ClusterFacts, InjectionSettings } from '../settings.ts';
import { type Body, BodyReader } from './body-reader.ts';
import { type AdmissionResponse, RESULTS, refusal, review } from './review.ts';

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
  const admissions = new Counter({
    name: 'podtls_admissions_total',
    help: 'Admission reviews, by result.',
    labelNames: ['result'],
    registers,
  });
  for (const result of RESULTS) admissions.inc({ result }, 0);
  const duration = new Histogram({
    name: 'podtls_admission_duration_seconds',
    help: 'Time taken to decide on one admission review.',
    buckets: [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25],
    registers,
  });

  const server = Fastify({
    https: { ...tls, ciphers: CIPHERS },
    logger: loggerOptions(logLevel),
    logController: new LogController({ disableRequestLogging: true }),
    requestTimeout: 30_000,
    // Longer than the API server keeps an idle connection, so that it never sends on one that we are closing.
    keepAliveTimeout: 120_000,
    // A review that arrives during shutdown is answered: a 503 would refuse the pod.
    return503OnClosing: false,
  });

  function decide({ request, problem }: Body): AdmissionResponse | undefined {
    if (typeof request?.uid !== 'string') return undefined;
    const { uid, namespace = '', object } = request;
    const began = performance.now();
    const context = { ...settings, ...factsFor(namespace) };
    const { result, response } = problem ? refusal(uid, problem) : review(request, context);
    duration.observe((performance.now() - began) / 1000);
    admissions.inc({ result });
    if (response.status) {
      const pod = (object?.metadata?.name ?? object?.metadata?.generateName)?.slice(0, 253);
      server.log.warn({ namespace, pod, reason: response.status.message }, 'pod refused');
    }
    return response;
  }

  // Fastify would read every body at once, and answer one that is too large with an HTTP error in place of our refusal.
  const bodies = new BodyReader();
  server.addContentTypeParser('application/json', (_request, _stream, done) => done(null));
  server.post(ADMISSION_ROUTE, async ({ raw }, reply) => {
    const response = await bodies.read(raw, decide);
    if (draining.aborted) reply.header('connection', 'close');
    if (!response) return reply.code(400).send({ message: 'expected an AdmissionReview' });
    return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
  });
  server.addHook('onError', async () => admissions.inc({ result: 'error' }));
  return server;
}
