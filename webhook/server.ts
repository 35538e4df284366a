import type { Server } from 'node:https';
import Fastify, { type FastifyInstance, LogController } from 'fastify';
import { Counter, Histogram, type Registry } from 'prom-client';
import { loggerOptions } from '../shared/log.ts';
import { type ServingPair, sameLogger } from '../shared/serving.ts';
import { type AdmissionRequest, RESULTS, review } from './review.ts';
import type { InjectionSettings } from './settings.ts';

export const ADMISSION_ROUTE = '/mutate';
/** An object reaches 3 MiB, and an update carries two. */
const BODY_LIMIT = 8 * 2 ** 20;

export interface WebhookOptions {
  settings: InjectionSettings;
  tls: ServingPair;
  registry: Registry;
  logLevel: string;
  /** Once it aborts, each answer closes its connection, so that the API server moves to another replica. */
  draining: AbortSignal;
}

export function createWebhookServer({
  settings,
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
  const duration = new Histogram({
    name: 'podtls_admission_duration_seconds',
    help: 'Time taken to decide on one admission review.',
    buckets: [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25],
    registers,
  });
  for (const result of RESULTS) admissions.inc({ result }, 0);

  const server = Fastify({
    https: tls,
    logger: loggerOptions(logLevel),
    logController: new LogController({ disableRequestLogging: true }),
    childLoggerFactory: sameLogger,
    // A pod may have any key in a map of its own, such as a CSI volume's attributes. We never merge what it sends.
    onProtoPoisoning: 'ignore',
    onConstructorPoisoning: 'ignore',
    bodyLimit: BODY_LIMIT,
    requestTimeout: 30_000,
    // Longer than the API server keeps an idle connection, so that it never sends on one that we are closing.
    keepAliveTimeout: 120_000,
    // A review that arrives during shutdown is answered: a 503 would refuse the pod.
    return503OnClosing: false,
  });

  // No schema: Fastify's would strip the fields that it does not list.
  server.post<{ Body?: { request?: AdmissionRequest } }>(ADMISSION_ROUTE, ({ body }, reply) => {
    if (draining.aborted) reply.header('connection', 'close');
    const request = body?.request;
    if (typeof request?.uid !== 'string') return reply.code(400).send({ message: 'expected an AdmissionReview' });
    const stop = duration.startTimer();
    const { result, response } = review(request, settings);
    stop();
    admissions.inc({ result });
    if (response.status) {
      const { name, generateName } = request.object?.metadata ?? {};
      server.log.warn(
        { namespace: request.namespace, pod: name ?? generateName, reason: response.status.message },
        'pod refused',
      );
    }
    return reply.send({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response });
  });
  server.addHook('onError', async () => admissions.inc({ result: 'error' }));
  return server;
}
