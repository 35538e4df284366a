/** Tells `podtls status` how tokens are verified, through a ConfigMap in podtls's namespace. */

import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../kube/cluster.ts';
import { CONFIG_MAPS, type TokenVerification } from '../../kube/resources.ts';
import { MANAGED_BY_US } from '../../kube/secrets.ts';
import { TOKENS_CONFIG_MAP } from '../../shared/contract/names.ts';
import type { OwnObjects } from '../cache/own-objects.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { ReconcileLoop } from './reconcile-loop.ts';

/** It writes at the resync alone, so replicas that disagree, as during an upgrade, cost a few writes a minute. */
export function reportTokenVerification(
  runtime: Runtime,
  own: OwnObjects,
  read: () => Promise<TokenVerification>,
): Promise<void> {
  const { cluster, settings, log } = runtime;
  return new ReconcileLoop('tokens', async (): Promise<undefined> => {
    const data = { ...(await read()) };
    const present = own.configMap(TOKENS_CONFIG_MAP);
    if (isDeepStrictEqual(present?.data, data)) return;
    log.info(data, 'token verification');
    const metadata = { namespace: settings.namespace, name: TOKENS_CONFIG_MAP, labels: MANAGED_BY_US };
    const writing = present
      ? cluster.replace(CONFIG_MAPS, { ...present, data })
      : cluster.create(CONFIG_MAPS, { metadata, data });
    await writing.catch(ignoring(409));
  }).run(runtime);
}
