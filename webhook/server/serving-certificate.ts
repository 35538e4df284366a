/** Follows the serving Secret that the issuer writes and the kubelet mounts. */
import { readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import type { Clock } from '../../shared/process/clock.ts';
import type { Log } from '../../shared/process/log.ts';
import type { ServingPair } from '../../shared/process/serving.ts';
import { messageOf } from '../../shared/values/errors.ts';

const POLL_MS = 1000;

/** Resolves `..data` once, so that a swap cannot come between the two reads. */
export function readServingPair(directory: string): ServingPair {
  const generation = realpathSync(join(directory, '..data'));
  return {
    cert: readFileSync(join(generation, 'tls.crt'), 'utf8'),
    key: readFileSync(join(generation, 'tls.key'), 'utf8'),
  };
}

/** Polls, since a node can run out of inotify instances. A pair that does not load leaves the last one in use. */
export async function followServingPair(
  directory: string,
  load: (pair: ServingPair) => void,
  clock: Clock,
  log: Log,
  signal: AbortSignal,
): Promise<void> {
  let tried = '';
  while (!signal.aborted) {
    try {
      const pair = readServingPair(directory);
      if (pair.cert + pair.key !== tried) {
        tried = pair.cert + pair.key;
        load(pair);
        log.info({}, 'serving certificate loaded');
      }
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'cannot load the serving certificate');
    }
    await clock.sleep(POLL_MS, signal);
  }
}
