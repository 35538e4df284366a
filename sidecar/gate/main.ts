/** The startup probe. The kubelet turns what it prints into an Event on the pod. */

import { CONFIG_ENV, POD_IPS_ENV, type SidecarConfig } from '../../shared/contract/sidecar-config.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { readSettings } from '../../shared/process/settings.ts';
import { splitList } from '../../shared/values/list.ts';
import { waitAtGate } from './gate.ts';

/** Outlasts an ordinary start, which should leave no warning, and the sidecar's first failed connection. */
const PATIENCE_MS = 7000;

/** The probe has nothing else to do, so it blocks, and need not load and start Node's timers. */
const blockingClock: Clock = {
  now: () => Date.now(),
  sleep: async (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms),
};

async function probe(): Promise<void> {
  const config = readSettings<SidecarConfig>(process.env, CONFIG_ENV);
  const reason = await waitAtGate(config, await podIPs(), blockingClock, PATIENCE_MS);
  if (reason === undefined) return;
  process.stdout.write(reason);
  process.exitCode = 1;
}

/** An IPv4 address has one spelling, so most probes need not spend time on loading `node:net`. */
async function podIPs(): Promise<string[]> {
  const ips = splitList(process.env[POD_IPS_ENV] ?? '');
  return ips.some((ip) => ip.includes(':')) ? (await import('../../shared/values/ip.ts')).canonicalIps(ips) : ips;
}

void probe();
