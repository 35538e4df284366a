/**
 * What running sidecars of release 0.2.0 report, in their polls and in three calls of their own. It goes into the same
 * record as a present sidecar's report, and all that they cannot report is not known.
 */

import { bundleDigest } from '../../shared/contract/app-report.ts';
import type { EvictionCall, Offer, OfferCall, ReloadCall, ServedCall } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { Pod } from '../cache/objects.ts';
import { MAX_MESSAGE_LENGTH, recordOf, type StoredReport } from '../cache/record.ts';
import { EVICTION_DISABLED } from '../verdict/credential.ts';
import { authenticate } from './authenticate.ts';
import { checkOptIn } from './authorize.ts';
import type { ApiContext } from './context.ts';
import { credentialOf } from './offer.ts';
import type { Caller } from './tokens/caller.ts';

/** Such a sidecar says that it knows an offer only once its files match it. */
export function noteTrustReport(context: ApiContext, pod: Pod, call: OfferCall, known: Offer): void {
  const credential = credentialOf(pod, call);
  if (!credential || !call.trust) return;
  const { addedAt, loaded, probe } = call.trust;
  const trust = { bundle: bundleDigest(known.trust), addedAt, reloaded: loaded, check: probe };
  // Its reload takes a moment after a new root.
  amend(context, pod, credential.name, () => ({ trust }), addedAt && (!loaded || probe === 'pending') ? 5000 : 0);
}

export async function reportServed(context: ApiContext, caller: Caller, call: ServedCall): Promise<void> {
  const { credential, port, stale, silent } = call;
  const unlessThisPort = (other: number | undefined): number | undefined => (other === port ? undefined : other);
  amend(context, await findPod(context, caller, credential), credential, ({ partial, silentPort }) => ({
    partial: { ...partial, stalePort: stale ? port : unlessThisPort(partial?.stalePort) },
    silentPort: silent
      ? { port, cause: 'nothing completes a TLS handshake there' }
      : unlessThisPort(silentPort?.port) === undefined
        ? undefined
        : silentPort,
  }));
}

export async function reportReload(
  context: ApiContext,
  caller: Caller,
  { credential, failure }: ReloadCall,
): Promise<void> {
  const reloadFailure = failure?.slice(0, MAX_MESSAGE_LENGTH);
  amend(context, await findPod(context, caller, credential), credential, () => ({ reloadFailure }));
}

/** The sidecar repeats the call until it succeeds, which it does once the pod's record has the request. */
export async function askForEviction(context: ApiContext, caller: Caller, { credential }: EvictionCall): Promise<void> {
  const pod = await findPod(context, caller, credential);
  if (!pod.credentials.some(({ name, reload }) => name === credential && reload === 'evict'))
    throw new Refusal('MalformedRequest', `the credential "${credential}" does not have podtls.io/reload: evict`);
  if (!context.settings.eviction) throw new Refusal('EvictionDisabled', EVICTION_DISABLED);
  if (recordOf(pod, credential)?.report?.partial?.asksForEviction) return;
  amend(context, pod, credential, ({ partial }) => ({ partial: { ...partial, asksForEviction: true } }));
  throw new Refusal('EvictionBlocked', 'the pod will be evicted in its turn');
}

function amend(
  { health }: ApiContext,
  pod: Pod,
  credential: string,
  change: (report: StoredReport) => StoredReport,
  delayMs = 0,
): void {
  const report = { partial: {}, ...health.factsOf(pod, credential).report };
  health.note(pod, credential, { report: { ...report, ...change(report) } }, delayMs);
}

async function findPod(context: ApiContext, caller: Caller, credential: string): Promise<Pod> {
  const live = await authenticate(context, caller);
  checkOptIn(live, context.settings.namespace);
  if (!live.pod.credentials.some(({ name }) => name === credential))
    throw new Refusal('MalformedRequest', `the pod has no credential "${credential}"`);
  return live.pod;
}
