import { Registry } from 'prom-client';
import { systemClock } from '../shared/clock.ts';
import { messageOf } from '../shared/errors.ts';
import { serveStatus, terminationSignal } from '../shared/serving.ts';
import { readEnvironment } from './environment.ts';
import { jsonLog } from './log.ts';
import { runSidecar } from './sidecar.ts';

const signal = terminationSignal();
// Files are written in one synchronous step, so there is nothing to finish.
signal.addEventListener('abort', () => process.exit(0));
// Every file is created with its exact mode.
process.umask(0);

const environment = readEnvironment(process.env);
const registry = new Registry();
const port = environment.config.metricsPort;
if (port !== undefined) {
  serveStatus({ port }, registry).catch((error) =>
    jsonLog({}).error({ port, error: messageOf(error) }, 'no metrics: set podtls.io/metrics-port to a free port'),
  );
}
void runSidecar({ ...environment, registry, clock: systemClock, logWith: jsonLog, signal });
