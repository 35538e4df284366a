/** Tells from their annotations which running pods a new root would leave behind. */

import type { V1Pod } from '@kubernetes/client-node';
import { trimPod } from '../../issuer/index.ts';
import { PODS } from '../../kube/resources.ts';
import { INJECTED_LABEL } from '../../shared/contract/names.ts';
import type { Client } from '../cluster/client.ts';
import { ifKnown } from '../cluster/client.ts';

export interface Holdup {
  namespace: string;
  name: string;
  credential: string;
  /** What ends it. */
  until: 'restarted' | 'evicted';
}

/** Pods that reload their roots are not listed, though a trust check may yet find that they do not. */
export async function forecast(client: Client, className: string): Promise<Holdup[] | undefined> {
  const holdupsOf = (pod: V1Pod): Holdup[] => {
    const { namespace, name, finished, credentials } = trimPod(pod);
    return credentials.flatMap(({ name: credential, class: itsClass, onTrustChange, appStartedAt }) => {
      const reloads = ['reload', 'watched'].includes(onTrustChange);
      if (finished || itsClass !== className || appStartedAt === undefined || reloads) return [];
      return { namespace, name, credential, until: onTrustChange === 'evict' ? 'evicted' : 'restarted' };
    });
  };
  const listing = client.list(PODS, undefined, { labelSelector: INJECTED_LABEL }, (pod) => holdupsOf(pod).length > 0);
  return ifKnown(await client.optional('list pods in all namespaces', listing))?.flatMap(holdupsOf);
}
