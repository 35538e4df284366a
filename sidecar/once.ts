/** `podtls.io/mode: once`: the sidecar's work, until every credential has good files at the same moment. */

import type { Expiries } from '../shared/contract/once.ts';
import { childController } from '../shared/process/abort.ts';
import { servableFiles } from './gate/gate.ts';
import { expiryOf } from './renewal/material.ts';
import { runSidecar, type SidecarOptions } from './sidecar.ts';

/** Outlasts any outage or refusal. Undefined if `signal` aborts first. */
export async function runOnce(options: SidecarOptions): Promise<Expiries | undefined> {
  const { config, podIPs, clock } = options;
  const stop = childController(options.signal);
  let expiries: Expiries | undefined;
  const check = (): void => {
    const found: Expiries = new Map();
    for (const credential of config.credentials) {
      const published = servableFiles(config, credential, podIPs, clock.now());
      if (!published) return;
      const expiry = expiryOf(published.material);
      if (Number.isFinite(expiry)) found.set(credential.request.credential, expiry);
    }
    expiries = found;
    stop.abort();
  };
  const running = runSidecar({
    ...options,
    // The app has yet to start, and an eviction later on is the issuer's to make.
    config: { ...config, credentials: config.credentials.map((each) => ({ ...each, reload: undefined })) },
    signal: stop.signal,
    published: check,
  });
  // After a restart the files may be there already.
  check();
  await running;
  return expiries;
}
