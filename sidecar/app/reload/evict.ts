import type { ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import { sleepUntil } from '../../../shared/process/waiting.ts';
import type { ReloadMethod } from './method.ts';

export const evictReload: ReloadMethod<ReloadOf<'evict'>> = {
  async whenDue({ context, loaded, pair, signal }) {
    // Unless a certificate that expires later has been issued, the pod's replacement would get no better one.
    if (!pair || !loaded.evictAt || pair.notAfter <= (loaded.notAfter ?? 0)) return false;
    await sleepUntil(loaded.evictAt, context.clock, signal);
    return true;
  },
  attempt: (_setting, { context: { issuer, config }, signal }) =>
    issuer.eviction({ credential: config.request.credential }, signal),
  // A disruption budget opens and closes as replicas come back, and the certificate expires soon.
  maxPauseMs: 4000,
  loadsFiles: false,
};
