/** `podtls.io/mode: once`: the sidecar's work, until every credential has good files at the same moment. */

import { bundleDigest } from '../shared/contract/app-report.ts';
import type { WrittenFiles } from '../shared/contract/once.ts';
import { childController } from '../shared/process/abort.ts';
import { servableFiles } from './gate/gate.ts';
import { factsOf, firstToExpire, type Material } from './renewal/material.ts';
import { runSidecar, type SidecarOptions } from './sidecar.ts';

/** Outlasts any outage or refusal. Undefined if `signal` aborts first. */
export async function runOnce(options: SidecarOptions): Promise<Map<string, WrittenFiles> | undefined> {
  const { config, podIPs, clock } = options;
  const stop = childController(options.signal);
  let written: Map<string, WrittenFiles> | undefined;
  const check = (): void => {
    const found: Map<string, WrittenFiles> = new Map();
    for (const credential of config.credentials) {
      const published = servableFiles(config, credential, podIPs, clock.now());
      if (!published) return;
      found.set(credential.request.credential, describe(published.material));
    }
    written = found;
    stop.abort();
  };
  const running = runSidecar({
    ...options,
    signal: stop.signal,
    published: check,
  });
  // After a restart the files may be there already.
  check();
  await running;
  return written;
}

function describe(material: Material): WrittenFiles {
  const first = firstToExpire(material);
  // A pair from a Secret comes with roots of its own, so its bundle is not the class's.
  const hasClassBundle = material.trust && (!first || first.identity);
  return { ...(first && factsOf(first)), bundle: hasClassBundle ? bundleDigest(material.trust) : undefined };
}
