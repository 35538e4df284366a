import { writeFileSync } from 'node:fs';
import { Registry } from 'prom-client';
import { formatWritten } from '../shared/contract/once.ts';
import { systemClock } from '../shared/process/clock.ts';
import { serveStatus, terminationSignal } from '../shared/process/serving.ts';
import { messageOf } from '../shared/values/errors.ts';
import { readEnvironment } from './environment.ts';
import { jsonLog } from './log.ts';
import { runOnce } from './once.ts';
import { runSidecar } from './sidecar.ts';

const signal = terminationSignal();
// Every file is created with its exact mode.
process.umask(0);

const environment = readEnvironment(process.env);
const { config } = environment;
const registry = new Registry();
const options = { ...environment, registry, clock: systemClock, logWith: jsonLog, signal };

if (config.once) void writeOnce(config.once.messageFile);
else void stayResident();

async function stayResident(): Promise<void> {
  const port = config.metricsPort;
  if (port !== undefined) {
    serveStatus({ port }, registry).catch((error) =>
      jsonLog({}).error({ port, error: messageOf(error) }, 'no metrics: set podtls.io/metrics-port to a free port'),
    );
  }
  // A pod without a proxy loads neither its code nor Node's HTTP/2.
  const hasProxy = config.credentials.some(({ proxy }) => proxy);
  const createProxy = hasProxy ? (await import('./proxy/proxy.ts')).createProxies(registry) : undefined;
  const running = runSidecar({ ...options, createProxy });
  // Files are written in one synchronous step, so only a proxy has something to finish.
  signal.addEventListener('abort', () => (createProxy ? running.then(() => process.exit(0)) : process.exit(0)));
}

async function writeOnce(messageFile: string): Promise<void> {
  // Exit code 0 would let the app start.
  signal.addEventListener('abort', () => process.exit(1));
  const written = await runOnce(options);
  if (!written) return;
  try {
    writeFileSync(messageFile, formatWritten(written));
  } catch (error) {
    jsonLog({}).warn({ error: messageOf(error) }, 'cannot note the expiry, so the issuer will not warn of it');
  }
  process.exit(0);
}
