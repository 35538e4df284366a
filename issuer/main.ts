import { once } from 'node:events';
import { Registry } from 'prom-client';
import { connectToCluster } from '../kube/connect.ts';
import { systemClock as clock } from '../shared/process/clock.ts';
import { collectProcessMetrics } from '../shared/process/metrics.ts';
import { EVERY_ADDRESS, serveStatus, terminationSignal } from '../shared/process/serving.ts';
import { readSettings } from '../shared/process/settings.ts';
import { type RunningIssuer, startIssuer } from './issuer.ts';
import type { IssuerSettings } from './runtime/settings.ts';

interface ProcessSettings extends IssuerSettings {
  port: number;
  metricsPort: number;
  logLevel: string;
}

const SHUTDOWN_MS = 5000;

async function main(): Promise<void> {
  const { port, metricsPort, logLevel, ...settings } = readSettings<ProcessSettings>(process.env, 'PODTLS_SETTINGS');
  const signal = terminationSignal();
  const stopped = once(signal, 'abort');
  const registry = new Registry();
  collectProcessMetrics(registry);

  const cluster = connectToCluster(clock);
  let issuer: RunningIssuer | undefined;
  await serveStatus({ port: metricsPort }, registry, () => issuer?.isReady() ?? false);
  issuer = await startIssuer({
    cluster,
    settings: { ...settings, podName: process.env.PODTLS_POD_NAME },
    clock,
    signal,
    registry,
    logLevel,
    listen: { port, host: EVERY_ADDRESS },
  });

  await stopped;
  await Promise.race([issuer.close(), clock.sleep(SHUTDOWN_MS)]);
  process.exit(0);
}

void main();
