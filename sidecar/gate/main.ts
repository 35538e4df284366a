/** The startup probe. The kubelet turns what it prints into an Event on the pod. */
import { systemClock } from '../../shared/process/clock.ts';
import { readEnvironment } from '../environment.ts';
import { waitAtGate } from './gate.ts';

/** Outlasts an ordinary start, which should leave no warning, and the sidecar's first failed connection. */
const TIMEOUT_MS = 7000;

async function main(): Promise<void> {
  const { config, podIPs } = readEnvironment(process.env);
  const reason = await waitAtGate(config, podIPs, systemClock, TIMEOUT_MS);
  if (reason === undefined) return;
  process.stdout.write(reason);
  process.exitCode = 1;
}

void main();
