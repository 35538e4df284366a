/** What the issuer would give a credential now, by the issuer's own rules for names. */

import type { Name, NameContext } from '../../issuer/index.ts';
import {
  describeSource,
  entryRefusal,
  PERMISSIONS,
  type Policy,
  parsePolicy,
  resolveEntry,
  resolveNames,
  selects,
  sharesTrustWith,
  trimNamespace,
  trimPod,
} from '../../issuer/index.ts';
import type { CredentialClass } from '../../kube/resources.ts';
import { parseNameEntry } from '../../shared/annotations/name-entry.ts';
import type { CredentialRequest } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { readinessOf } from '../cluster/classes.ts';
import { ifKnown, UNKNOWN } from '../cluster/client.ts';
import { hasStarted, type Problem } from '../cluster/pods.ts';
import type { Evidence, Injected } from './evidence.ts';

export interface Entitlement {
  names: Pick<Name, 'type' | 'value' | 'origin'>[];
  /** What stops the credential, or its renewal. */
  problems: Problem[];
  /** Names that are missing, and hold nothing up. */
  leftOut: Problem[];
}

export function entitlementOf(request: CredentialRequest, evidence: Evidence, injected: Injected): Entitlement {
  const object = injected.classes.get(request.class);
  const known = ifKnown(object);
  const policy = known && policyOf(known);
  const { names: heldNames = 'all' } = describeSource(known?.status?.source) ?? {};
  const context: NameContext = {
    pod: trimPod(evidence.pod),
    policy: policy ?? parsePolicy(request.class, { namespaceSelector: {}, source: {}, allow: { names: PERMISSIONS } }),
    facts: injected.facts,
    domains: injected.domains,
  };
  const found = resolveEach(heldNames === 'unknown' ? [] : request.names, context, hasStarted(evidence.pod));
  // A refusal is reported only if the user could read every object that it depends on.
  const certain = (refusals: Refusal[]): Problem[] =>
    refusals
      .filter(({ waiting }) => (waiting ? injected.factsComplete && context.pod.nodeName : policy))
      .map(({ code, message }) => ({ reason: code, message }));
  return {
    names: found.names
      .filter(({ ephemeral }) => !ephemeral || heldNames === 'all')
      .map(({ type, value, origin }) => ({ type, value, origin })),
    problems: [
      ...(object === UNKNOWN ? [] : classProblems(request, known, policy, evidence)),
      ...certain(found.refused),
    ],
    leftOut: certain(found.leftOut),
  };
}

/** Whether the class gives this credential to a namespace that has not opted in. One that the user may not read might. */
export function needsNoOptIn(request: CredentialRequest, { namespace }: Evidence, { classes }: Injected): boolean {
  if (!request.trustOnly) return false;
  const object = classes.get(request.class);
  if (object === UNKNOWN) return true;
  const policy = object && policyOf(object);
  return policy !== undefined && sharesTrustWith(policy, trimNamespace(ifKnown(namespace) ?? {}));
}

/** Entry by entry, since the issuer stops at the first refusal, and a person wants to see them all. */
function resolveEach(
  texts: string[],
  context: NameContext,
  renewal: boolean,
): { names: Name[]; refused: Refusal[]; leftOut: Refusal[] } {
  const names = new Map<string, Name>();
  const refused: Refusal[] = [];
  const leftOut: Refusal[] = [];
  for (const entry of texts.map(parseNameEntry)) {
    try {
      leftOut.push(...resolveNames([entry], context, renewal).leftOut);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refused.push(error);
    }
    if (entryRefusal(entry, context.policy)) continue;
    for (const item of resolveEntry(entry, context)) {
      if (!(item instanceof Refusal) && !names.has(item.value)) names.set(item.value, item);
    }
  }
  return { names: [...names.values()], refused, leftOut };
}

function classProblems(
  { class: name, trustOnly }: CredentialRequest,
  object: CredentialClass | undefined,
  policy: Policy | undefined,
  { namespace }: Evidence,
): Problem[] {
  if (!object)
    return [
      {
        reason: 'ClassNotFound',
        message: `there is no CredentialClass ${name}: create it, or set podtls.io/class to another`,
      },
    ];
  const metadata = ifKnown(namespace)?.metadata;
  const trimmed = trimNamespace({ metadata });
  const isAllowed =
    policy && (selects(policy.namespaceSelector, trimmed.labels) || (trustOnly && sharesTrustWith(policy, trimmed)));
  if (policy && metadata && !isAllowed) {
    const message = `spec.namespaceSelector of class ${name} does not select the namespace ${metadata.name}: label the namespace to match, or use another class`;
    return [{ reason: 'ClassNotAllowed', message }];
  }
  const { ready, message } = readinessOf(object);
  return ready ? [] : [{ reason: 'ClassNotReady', message: `class ${name} is not ready: ${message}` }];
}

/** Undefined for an invalid spec, which the class's Ready condition explains. */
function policyOf({ metadata, spec }: CredentialClass): Policy | undefined {
  try {
    return parsePolicy(metadata?.name ?? '', spec);
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return undefined;
  }
}
