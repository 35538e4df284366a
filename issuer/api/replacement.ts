/** Asks, before a pod is evicted, what its replacement would be told. */

import type { V1Pod } from '@kubernetes/client-node';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { LIMITS } from '../../shared/contract/names.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { trimPod } from '../cache/objects.ts';
import { checkOptIn } from './authorize.ts';
import type { ApiContext } from './context.ts';
import { decideOffer } from './offer.ts';
import { offerCall, readBody } from './schemas.ts';

/** A first certificate is refused for more causes than a renewal is, such as a Service in `names` that has gone. */
export function whyNotServed(context: ApiContext, stored: V1Pod): string | undefined {
  const pod = trimPod(stored);
  const live = { pod, namespace: context.workloads.namespaces.get(pod.namespace), watched: true };
  try {
    checkOptIn(live, context.settings.namespace);
    for (const { request } of sidecarConfigOf(stored)?.credentials.slice(0, LIMITS.credentialsPerPod) ?? []) {
      const { outcome } = decideOffer(context, live, readBody(offerCall, { request, podIPs: pod.ips }));
      if (outcome instanceof Refusal) throw outcome;
    }
    return undefined;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return error.message;
  }
}
