import { Registry } from 'prom-client';
import { connectToCluster } from '../kube/connect.ts';
import { systemClock } from '../shared/process/clock.ts';
import { collectProcessMetrics } from '../shared/process/metrics.ts';
import { CIPHERS, EVERY_ADDRESS, type ServingPair, serveStatus, terminationSignal } from '../shared/process/serving.ts';
import { readSettings } from '../shared/process/settings.ts';
import { collectCacheMetrics, startCache, type WebhookCache } from './cluster-facts.ts';
import { ServingExpiry } from './server/expiry.ts';
import { createWebhookServer } from './server/server.ts';
import { followServingPair, readServingPair } from './server/serving-certificate.ts';
import type { InjectionSettings } from './settings.ts';

interface WebhookSettings {
  injection: InjectionSettings;
  port: number;
  metricsPort: number;
  tlsDirectory: string;
  logLevel: string;
}

const DRAIN_MS = 2000;

async function main(): Promise<void> {
  const { injection, port, metricsPort, tlsDirectory, logLevel } = readSettings<WebhookSettings>(
    process.env,
    'PODTLS_SETTINGS',
  );
  const signal = terminationSignal();
  const registry = new Registry();
  collectProcessMetrics(registry);

  const tls = readServingPair(tlsDirectory);
  const server = createWebhookServer({
    settings: injection,
    factsFor: (namespace) => cache.factsFor(namespace),
    tls,
    registry,
    logLevel,
    draining: signal,
  });
  const context = { cluster: connectToCluster(systemClock), clock: systemClock, log: server.log, signal };
  const cache: WebhookCache = startCache(context, injection.namespace);
  collectCacheMetrics(cache, registry);
  const { PODTLS_POD_NAME: name = '', PODTLS_POD_UID: uid = '' } = process.env;
  const expiry = new ServingExpiry(context, { namespace: injection.namespace, name, uid }, tls.cert, registry);
  void expiry.run();
  await server.listen({ port, host: EVERY_ADDRESS });
  await serveStatus(
    { port: metricsPort },
    registry,
    () => !expiry.hasExpired && cache.informers.every(({ synced }) => synced),
  );
  const load = (pair: ServingPair): void => {
    server.server.setSecureContext({ ...pair, ciphers: CIPHERS });
    expiry.loaded(pair.cert);
  };
  await followServingPair(tlsDirectory, load, systemClock, server.log, signal);
  await systemClock.sleep(DRAIN_MS);
  await server.close();
  process.exit(0);
}

void main();
