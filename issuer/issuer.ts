import { constants } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { AddressInfo } from 'node:net';
import type { SecureContextOptions } from 'node:tls';
import Fastify, { LogController } from 'fastify';
import type { Registry } from 'prom-client';
import { loggerOptions } from '../shared/process/log.ts';
import { CIPHERS } from '../shared/process/serving.ts';
import type { ApiContext } from './api/context.ts';
import { LongPolls } from './api/long-polls.ts';
import { createMetrics } from './api/metrics.ts';
import { whyNotServed } from './api/replacement.ts';
import { addRoutes } from './api/routes.ts';
import { MAX_BODY_BYTES } from './api/schemas.ts';
import { TokenAuthenticator } from './api/tokens/authenticator.ts';
import { FairQueue } from './budgets/fair-queue.ts';
import { RateLimiter } from './budgets/rate-limiter.ts';
import { LiveReads } from './cache/live-reads.ts';
import { Topics, topic } from './cache/topics.ts';
import { watchClock } from './controllers/clock-watcher.ts';
import { ControllerManager } from './controllers/manager.ts';
import { ReconcileLoop } from './controllers/reconcile-loop.ts';
import { watchForProblems } from './controllers/replica-problem-watcher.ts';
import { reportTokenVerification } from './controllers/token-status.ts';
import { EventRecorder } from './events/recorder.ts';
import { CheckedClock } from './runtime/checked-clock.ts';
import { guardWrites } from './runtime/guarded-cluster.ts';
import { ReplicaProblems } from './runtime/replica-problems.ts';
import type { Runtime } from './runtime/runtime.ts';
import { domainsOf } from './runtime/settings.ts';

export interface IssuerOptions extends Omit<Runtime, 'checkedClock' | 'log' | 'auditLog' | 'replicaProblems'> {
  listen: { port: number; host: string };
  registry: Registry;
  logLevel: string;
  /** Where log lines go, if not to standard output. */
  logStream?: { write(line: string): void };
}

export interface RunningIssuer {
  port: number;
  /** False while the clock is off, or a cache that every call needs is past its age limit. */
  isReady(): boolean;
  /** After `signal` has aborted: resolves when the last call is answered. */
  close(): Promise<void>;
}

/** The `class` label of podtls's own CA. No class can have this name. */
const SERVING_CA_LABEL = '_serving';
const TIDY_MS = 5000;
/** A cheaper handshake: no public roots to search for our own chain, no tickets, which no sidecar uses, and SHA-256. */
const TLS: SecureContextOptions = {
  ca: [],
  secureOptions: constants.SSL_OP_NO_TICKET,
  ciphers: `TLS_AES_128_GCM_SHA256:${CIPHERS}`,
  honorCipherOrder: true,
};

/** Resolves once the issuer listens. */
export async function startIssuer({
  listen,
  registry,
  logLevel,
  logStream,
  ...dependencies
}: IssuerOptions): Promise<RunningIssuer> {
  const { settings, signal } = dependencies;
  const clock = new CheckedClock(dependencies.clock);
  const cluster = guardWrites(dependencies.cluster, clock, settings.namespace);
  setMaxListeners(0, signal);
  const server = Fastify({
    https: { handshakeTimeout: 15_000 },
    logger: { ...loggerOptions(logLevel), stream: logStream },
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 30_000,
    keepAliveTimeout: 120_000,
    return503OnClosing: false,
  });

  const replicaProblems = new ReplicaProblems(clock);
  const auditLog = server.log.child({}, { level: 'info' });
  const runtime: Runtime = {
    ...dependencies,
    cluster,
    clock,
    checkedClock: clock,
    log: server.log,
    auditLog,
    replicaProblems,
  };
  const topics = new Topics(clock);
  const events = new EventRecorder(runtime);
  const manager: ControllerManager = new ControllerManager(runtime, topics, events, {
    pairChanged: (pair) => server.server.setSecureContext({ ...pair, ...TLS }),
    whyNotServed: (pod) => whyNotServed(context, pod),
  });
  const { workloads, classes, serving } = manager;
  const metrics = createMetrics(registry, {
    cas: () => [...classes.all().map(([name, { ca }]) => [name, ca] as const), [SERVING_CA_LABEL, serving.status]],
    unpublished: () => manager.publisher.unpublished(),
    readiness: () => classes.all().map(([name, { problem }]) => [name, problem ? 0 : 1]),
    warnings: () => classes.all().map(([name, { warnings = [] }]) => [name, warnings.length]),
    replicaProblems: () => replicaProblems.all(),
    pods: () => workloads.pods.values(),
    informers: () => manager.informers,
    waiting: () => polls.waiting(),
    heldPolls: () => polls.size,
  });
  const context: ApiContext = {
    ...runtime,
    workloads,
    classes,
    topics,
    events,
    metrics,
    health: manager.health,
    essential: manager.essential,
    cpu: new FairQueue(),
    liveReads: new LiveReads(runtime),
    domains: domainsOf(settings),
    issuerBundle: () => serving.bundle,
  };
  const polls: LongPolls = new LongPolls(context);
  const limiter = new RateLimiter(clock, settings.perPod);
  const tokens = new TokenAuthenticator(runtime);
  addRoutes(server, context, { limiter, polls, tokens });

  // Every poll waits on this topic. Once woken it is refused, and its pod goes to another replica.
  watchClock(runtime, () => topics.publish(topic('issuer-trust')));
  const starting = manager.start();
  // A replica that cannot start also reports the cause.
  void watchForProblems(runtime, manager, events);
  await starting;
  void reportTokenVerification(runtime, manager.own, () => tokens.verification());
  void new ReconcileLoop('tidy', async () => {
    context.cpu.dropIdle();
    manager.health.dropOld();
    limiter.dropFull();
    events.dropOld();
    workloads.hostLists.dropIdle();
    await manager.sources.cleanUp();
    return clock.now() + TIDY_MS;
  }).run(runtime);
  await server.listen({ ...listen, backlog: 4096 });
  return {
    port: (server.server.address() as AddressInfo).port,
    isReady: () => clock.isRight && !manager.essential.some(({ isStale }) => isStale),
    close: () => server.close(),
  };
}
