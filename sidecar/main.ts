import { writeFileSync } from 'node:fs';
import type { Registry } from 'prom-client';
import { formatExpiries } from '../shared/contract/once.ts';
import { systemClock } from '../shared/process/clock.ts';
import { serveStatus, terminationSignal } from '../shared/process/serving.ts';
import { messageOf } from '../shared/values/errors.ts';
import { readEnvironment } from './environment.ts';
import { watchFootprint } from './footprint.ts';
import { jsonLog } from './log.ts';
import type { SidecarMetrics } from './metrics.ts';
import { runOnce } from './once.ts';
import type { createProxies, ProxyFactory } from './proxy/proxy.ts';
import { runSidecar } from './sidecar.ts';

const signal = terminationSignal();
// Every file is created with its exact mode.
process.umask(0);
// Distroless images name their public roots here, and OpenSSL would parse them all. The sidecar trusts none.
process.env.SSL_CERT_FILE = '/dev/null';

const environment = readEnvironment(process.env);
const { config } = environment;
const metrics: SidecarMetrics = new Map();
let registry: Promise<Registry> | undefined;
const worked = watchFootprint(config, systemClock);
const options = { ...environment, metrics, clock: systemClock, logWith: jsonLog, signal, worked };

if (config.once) void writeOnce(config.once.messageFile);
else void stayResident();

async function stayResident(): Promise<void> {
  const port = config.metricsPort;
  if (port !== undefined) {
    serveStatus({ port }, loadRegistry).catch((error) =>
      jsonLog({}).error({ port, error: messageOf(error) }, 'no metrics: set podtls.io/metrics-port to a free port'),
    );
  }
  const createProxy = config.credentials.some(({ proxy }) => proxy) ? loadProxy(await loadRegistry()) : undefined;
  const running = runSidecar({ ...options, createProxy });
  // Files are written in one synchronous step, so only a proxy has something to finish.
  signal.addEventListener('abort', () => (createProxy ? running.then(() => process.exit(0)) : process.exit(0)));
}

async function writeOnce(messageFile: string): Promise<void> {
  // Exit code 0 would let the app start.
  signal.addEventListener('abort', () => process.exit(1));
  const expiries = await runOnce(options);
  if (!expiries) return;
  try {
    writeFileSync(messageFile, formatExpiries(expiries));
  } catch (error) {
    jsonLog({}).warn({ error: messageOf(error) }, 'cannot note the expiry, so the issuer will not warn of it');
  }
  process.exit(0);
}

/** Many pods are never scraped, and none before it has started. */
function loadRegistry(): Promise<Registry> {
  registry ??= import('./registry.ts').then(({ createRegistry }) => createRegistry(metrics));
  return registry;
}

/** From a bundle of its own, so that other pods do not hold its code. */
function loadProxy(shared: Registry): ProxyFactory {
  const { createRequire } = process.getBuiltinModule('node:module');
  const bundle: { createProxies: typeof createProxies } = createRequire(__filename)('./proxy.cjs');
  return bundle.createProxies(shared);
}
