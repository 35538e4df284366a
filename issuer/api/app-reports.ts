/** The calls in which a sidecar reports on its app. Each acts on the calling pod alone. */

import { ApiError, ignoring } from '../../kube/cluster.ts';
import type { EvictionCall, ReloadCall, ServedCall } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { messageOf } from '../../shared/values/errors.ts';
import type { Pod } from '../cache/objects.ts';
import type { EventContent } from '../events/reasons.ts';
import { authenticate } from './authenticate.ts';
import { checkOptIn } from './authorize.ts';
import type { ApiContext } from './context.ts';
import type { Caller } from './tokens/caller.ts';

export const EVICTION_DISABLED =
  'the pod asks to be evicted, by reload or on-trust-change, but the issuer may not evict pods: set the Helm value eviction.enabled';

export async function reportServed(
  context: ApiContext,
  caller: Caller,
  { credential, port, stale, silent }: ServedCall,
): Promise<void> {
  const pod = await findPod(context, caller);
  checkCredential(pod, credential);
  const behind = {
    reason: 'ServedCertificateStale',
    message: `the app still serves an old certificate on port ${port} (credential "${credential}"), and will fail when that one expires: set or fix podtls.io/reload`,
  } as const;
  const current = {
    reason: 'ServedCertificateCurrent',
    message: `the app serves the current certificate on port ${port} (credential "${credential}")`,
  } as const;
  const unknown = {
    reason: 'VerifyPortSilent',
    message: `nothing completes a TLS handshake on port ${port} (credential "${credential}"), so no reload is confirmed: check podtls.io/verify-port, and the log of container podtls`,
  } as const;
  const answered = stale ? behind : current;
  await setState(context, pod, `served ${credential} ${port}`, silent ? unknown : answered);
}

export async function reportReload(
  context: ApiContext,
  caller: Caller,
  { credential, failure }: ReloadCall,
): Promise<void> {
  const pod = await findPod(context, caller);
  checkCredential(pod, credential);
  const message = `the app cannot be told of new files (credential "${credential}"), which is retried: ${failure}`;
  const problem = failure === undefined ? undefined : ({ reason: 'ReloadFailed', message } as const);
  await setState(context, pod, `reload ${credential}`, problem);
}

export async function evict(context: ApiContext, caller: Caller, { credential }: EvictionCall): Promise<void> {
  const { cluster, settings, events } = context;
  const pod = await findPod(context, caller);
  try {
    if (!settings.eviction) throw new Refusal('EvictionDisabled', EVICTION_DISABLED);
    // 404 and 409: the pod has gone by itself.
    await events.writer.limiter.run(pod, () => cluster.evict(pod)).catch(ignoring(404, 409));
  } catch (error) {
    const refusal =
      error instanceof ApiError
        ? new Refusal(
            'EvictionBlocked',
            `the pod must be replaced before its certificate expires, and the eviction will be tried again: ${messageOf(error)}`,
          )
        : error;
    if (refusal instanceof Refusal) await events.emit(pod, { reason: refusal.code, message: refusal.message });
    throw refusal;
  }
  await events.emit(pod, {
    reason: 'EvictedForRenewal',
    message: `evicted, since the certificate that the app started with (credential "${credential}") expires soon`,
  });
}

function checkCredential({ credentials }: Pod, credential: string): void {
  if (!credentials.some(({ name }) => name === credential))
    throw new Refusal('MalformedRequest', `the pod has no credential "${credential}"`);
}

async function setState(
  { events }: ApiContext,
  pod: Pod,
  slot: string,
  problem: EventContent | undefined,
): Promise<void> {
  if (!(await events.setState(pod, slot, problem)))
    throw new Refusal('Unavailable', 'the API server did not take the Event');
}

async function findPod(context: ApiContext, caller: Caller): Promise<Pod> {
  const live = await authenticate(context, caller);
  checkOptIn(live, context.settings.namespace);
  return live.pod;
}
