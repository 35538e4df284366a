/** Checks that a pod's namespace has opted in, and may use the class that the pod asks for. */

import { type NameEntry, parseNameEntry } from '../../shared/annotations/name-entry.ts';
import { INJECTION_ENABLED, INJECTION_LABEL, isExemptNamespace } from '../../shared/contract/names.ts';
import type { CredentialQuery, CredentialRequest, ProbeRoots } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import type { Namespace } from '../cache/objects.ts';
import type { CredentialKind } from '../issuance/kind.ts';
import { credentialKindOf } from '../issuance/steps.ts';
import type { IssuanceRequest, Trust } from '../names/request.ts';
import { sharesTrustWith } from '../policy/access.ts';
import { isOptedIn } from '../policy/opt-in.ts';
import type { Policy } from '../policy/policy.ts';
import { selects } from '../policy/selector.ts';
import type { Source } from '../sources/source.ts';
import type { LivePod } from './authenticate.ts';
import type { ApiContext } from './context.ts';

export interface Authorized {
  request: IssuanceRequest;
  kind: CredentialKind;
  probeRoots: ProbeRoots | undefined;
}

/** `reads` collects the topics of everything that the request goes on to read. */
export function authorize(
  context: ApiContext,
  live: LivePod,
  { request: wanted, podIPs, renewal = false }: CredentialQuery,
  reads?: Set<string>,
): Authorized {
  checkAccess(context, live, wanted);
  const { policy, source, trust, probeRoots } = findClass(context, wanted.class);
  if (wanted.probeRoot) checkRootRequest(wanted, probeRoots);
  const entries = wanted.names.map(readEntry);
  const facts = context.workloads.facts(reads);
  const { domains } = context;
  return {
    probeRoots,
    kind: credentialKindOf(source, context),
    request: {
      pod: live.pod,
      policy,
      trust,
      wanted,
      entries,
      podIPs,
      renewal,
      facts,
      reads,
      domains,
      problems: [],
    },
  };
}

function checkAccess(
  { classes, settings }: ApiContext,
  live: LivePod,
  { class: name, trustOnly }: CredentialRequest,
): void {
  const policy = classes.get(name)?.policy;
  const hasTrust = policy && live.namespace && sharesTrustWith(policy, live.namespace);
  if (trustOnly && hasTrust && !isExemptNamespace(live.pod.namespace, settings.namespace)) return;
  const namespace = checkOptIn(live, settings.namespace);
  if (!policy || selects(policy.namespaceSelector, namespace.labels)) return;
  throw new Refusal(
    'ClassNotAllowed',
    hasTrust
      ? `class ${name} gives the namespace ${namespace.name} only its trust bundle: set podtls.io/trust-only, or have its spec.namespaceSelector select the namespace`
      : `class ${name} does not serve the namespace ${namespace.name}: its spec.namespaceSelector must select it`,
  );
}

export function checkOptIn({ pod, namespace }: LivePod, ownNamespace: string): Namespace {
  if (namespace && isOptedIn(namespace, ownNamespace)) return namespace;
  throw new Refusal(
    'NamespaceNotOptedIn',
    isExemptNamespace(pod.namespace, ownNamespace)
      ? `podtls never serves the namespace ${pod.namespace}: run the pod in another`
      : `the namespace has not opted in: kubectl label namespace ${pod.namespace} ${INJECTION_LABEL}=${INJECTION_ENABLED}`,
  );
}

function findClass(
  { classes }: ApiContext,
  name: string,
): { policy: Policy; source: Source; trust: Trust; probeRoots?: ProbeRoots } {
  const state = classes.get(name);
  if (!state)
    throw new Refusal(
      'ClassNotFound',
      `the CredentialClass ${name} does not exist: create it, or ask another with podtls.io/class`,
    );
  const { policy, serving, trust, probeRoots, problem } = state;
  if (!policy || !serving || !trust)
    throw new Refusal('ClassNotReady', `class ${name} is not ready: ${problem?.message}`);
  return { policy, source: serving, trust, probeRoots };
}

/** A root that does not sign yet, or no longer does, signs only a client certificate for the pod's own names. */
function checkRootRequest(
  { usages, hosts, class: name, probeRoot: root }: CredentialRequest,
  offered: ProbeRoots | undefined,
): void {
  if (hosts || `${usages}` !== 'client')
    throw new Refusal(
      'MalformedRequest',
      'a certificate for a trust check is for the pod itself, and for the usage client alone',
    );
  if (root !== offered?.newest && root !== offered?.control)
    throw new Refusal('ClassNotReady', `class ${name} offers no trust check with that root`);
}

function readEntry(text: string): NameEntry {
  try {
    return parseNameEntry(text);
  } catch (error) {
    throw error instanceof InvalidValue
      ? new Refusal('MalformedRequest', `body.request.names: ${error.message}`)
      : error;
  }
}
