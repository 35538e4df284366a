/** The protocol's first step, without the waiting: what a pod may have right now. */

import type { AppStatus, CredentialQuery, Grant, Offer, OfferCall } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { Pod } from '../cache/objects.ts';
import type { PodCredential } from '../cache/pod-credentials.ts';
import { recordOf } from '../cache/record.ts';
import { topic } from '../cache/topics.ts';
import type { EventContent } from '../events/reasons.ts';
import { checkPolicy, resolveRequestNames } from '../issuance/steps.ts';
import { digest } from '../runtime/digest.ts';
import type { LivePod } from './authenticate.ts';
import type { Authorized } from './authorize.ts';
import { authorize } from './authorize.ts';
import type { ApiContext } from './context.ts';

export interface OfferDecision {
  version: string;
  outcome: Offer | Refusal;
  problems: EventContent[];
  /** The topics whose change could change the decision. */
  reads: Set<string>;
}

export function decideOffer(context: ApiContext, live: LivePod, query: OfferCall): OfferDecision {
  const { namespace, name } = live.pod;
  const reads = new Set([
    topic('pod', name, namespace),
    topic('namespace', namespace),
    topic('class', query.request.class),
    topic('issuer-trust'),
  ]);
  try {
    const authorized = authorize(context, live, query, reads);
    const { trust, problems } = authorized.request;
    const content = {
      trust: trust.bundle,
      issuerTrust: context.issuerBundle(),
      grant: grantFor(authorized),
      probeRoots: authorized.probeRoots,
      app: appStatusOf(live.pod, query),
      renewRequest: live.pod.renewRequest,
    };
    const version = digest(JSON.stringify(content));
    return { version, outcome: { version, ...content }, problems, reads };
  } catch (error) {
    // No change in the cluster would fix a malformed or overloading call, so there is nothing to wait for.
    if (!(error instanceof Refusal) || error.status === 400 || error.status === 503) throw error;
    const { code, message } = error;
    return { version: digest(code + message), outcome: error, problems: [{ reason: code, message }], reads };
  }
}

/** Undefined for a request that the webhook did not write into the pod. */
export function credentialOf({ credentials }: Pod, { request }: CredentialQuery): PodCredential | undefined {
  return credentials.find((each) => each.name === request.credential && each.class === request.class);
}

function appStatusOf(pod: Pod, call: OfferCall): AppStatus | undefined {
  const credential = call.appPhase && credentialOf(pod, call);
  if (!credential) return undefined;
  // A pod that turns unready later changes no offer.
  const isReady = call.appPhase === 'ready' || pod.readySince !== undefined;
  return {
    phase: isReady ? 'ready' : credential.running > 0 ? 'running' : 'waiting',
    restarts: credential.restarts,
    isInitializing: credential.isInitializing,
    tryPorts: recordOf(pod, credential.name)?.tryPorts,
  };
}

function grantFor({ request, kind }: Authorized): Grant {
  if (!request.wanted.trustOnly) return checkPolicy(kind, request, resolveRequestNames(kind, request)).grant;
  if (request.trust.bundle) return { kind: 'trust' };
  throw new Refusal(
    'ClassNotReady',
    `class ${request.policy.name} has no trust bundle for trust-only: name roots in its spec.additionalTrust`,
  );
}
