/** The startup probe. The kubelet turns what it prints into an Event on the pod. */
import { systemClock } from '../shared/clock.ts';
import { readEnvironment } from './environment.ts';
import { waitAtGate } from './gate.ts';

/** Outlasts an ordinary start, which should leave no warning, and the sidecar's first failed connection. */
const PATIENCE_MS = 7000;

const { config, podIPs } = readEnvironment(process.env);
void waitAtGate(config, podIPs, systemClock, PATIENCE_MS).then((reason) => {
  if (reason === undefined) return;
  process.stdout.write(reason);
  process.exitCode = 1;
});
