/** The start gate: holds the app back until every credential's files are good. */

import type { CredentialConfig, SidecarConfig } from '../../shared/contract/sidecar-config.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { currentGeneration } from '../files/layout.ts';
import { isServable, type Published, readPublished, STATUS_FILE, stateOf } from '../files/record.ts';

const POLL_MS = 20;

/** Returns nothing once the app may start. After `timeoutMs` it returns why it may not. */
export async function waitAtGate(
  config: SidecarConfig,
  podIPs: string[],
  clock: Clock,
  timeoutMs: number,
): Promise<string | undefined> {
  const deadline = performance.now() + timeoutMs;
  const reasons: string[] = [];
  for (const credential of config.credentials) {
    if (await waitForFiles(config, credential, podIPs, clock, deadline)) continue;
    const status =
      stateOf(config, credential).read(STATUS_FILE) || 'nothing has failed, and the sidecar is still getting it';
    reasons.push(`podtls credential "${credential.request.credential}" is not ready: ${status}`);
  }
  return reasons.length > 0 ? reasons.join('\n') : undefined;
}

/** The credential's present files, if an app may start on them. */
export function servableFiles(
  config: SidecarConfig,
  credential: CredentialConfig,
  podIPs: string[],
  now: number,
): Published | undefined {
  const published = readPublished(credential.directory, stateOf(config, credential));
  return published && isServable(published, credential.directory, podIPs, now) ? published : undefined;
}

async function waitForFiles(
  config: SidecarConfig,
  credential: CredentialConfig,
  podIPs: string[],
  clock: Clock,
  deadline: number,
): Promise<boolean> {
  let examined: string | undefined;
  for (;;) {
    const generation = currentGeneration(credential.directory);
    if (generation !== examined) {
      examined = generation;
      if (servableFiles(config, credential, podIPs, clock.now())) return true;
    }
    if (performance.now() >= deadline) return false;
    await clock.sleep(POLL_MS);
  }
}
