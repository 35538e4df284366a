/** From the entries that a pod asks for to the names that it gets. */

import { formatNameEntry, type NameEntry, permissionFor } from '../../shared/annotations/name-entry.ts';
import { LIMITS } from '../../shared/contract/names.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { isDnsName } from '../../shared/values/dns.ts';
import type { Names } from '../../shared/x509/profile.ts';
import type { Policy } from '../policy/policy.ts';
import { NAME_RESOLVERS } from './kinds/table.ts';
import { entryValue, type Name, type NameContext, type Resolved } from './name.ts';
import { lacksPermission } from './permissions.ts';
import type { IssuanceRequest } from './request.ts';

export interface Resolution {
  names: Name[];
  /** Why some names are missing from a credential that is issued all the same. */
  leftOut: Refusal[];
}

/** Throws a Refusal if a required name is missing. On a `renewal`, a name that has vanished is only left out. */
export function resolveNames(entries: NameEntry[], context: NameContext, renewal: boolean): Resolution {
  checkEntries(entries, context.policy);
  const names = new Map<string, Name>();
  const expendable = new Map<string, Name>();
  const leftOut: Refusal[] = [];
  const refusals: Refusal[] = [];
  // Open-ended entries come last, so that their names are the ones dropped at the limit.
  for (const entry of entries.toSorted((a, b) => Number(isOpenEnded(a)) - Number(isOpenEnded(b)))) {
    const optional = isOpenEnded(entry) || (renewal && NAME_RESOLVERS[entry.kind].reads.length > 0);
    for (const item of resolveEntry(entry, context)) {
      if (item instanceof Refusal) (optional ? leftOut : refusals).push(item);
      else if (item.expendable) expendable.set(item.value, item);
      else if (!item.ephemeral || !names.has(item.value)) names.set(item.value, item);
    }
  }
  const all = [...names.values(), ...[...expendable.values()].filter(({ value }) => !names.has(value))];
  // Somebody else's new Services must not end the renewals of a running pod.
  if (names.size > LIMITS.namesPerCertificate) (renewal ? leftOut : refusals).push(tooManyNames());
  else if (all.length > LIMITS.namesPerCertificate) leftOut.push(tooManyNames());
  // A refusal that needs a person's action comes first, so that it is not hidden behind a wait.
  const refusal = refusals.find(({ waiting }) => !waiting) ?? refusals[0];
  if (refusal) throw refusal;
  return { names: all.slice(0, LIMITS.namesPerCertificate), leftOut };
}

/** The names of a request. Each one that is left out adds a problem. */
export function namesFor(request: IssuanceRequest): Name[] {
  const { names, leftOut } = resolveNames(request.entries, request, request.renewal);
  request.problems.push(...leftOut.map(({ message }) => ({ reason: 'NameLeftOut' as const, message })));
  return names;
}

function tooManyNames(): Refusal {
  return new Refusal(
    'TooManyNames',
    `the pod would get more than ${LIMITS.namesPerCertificate} names: name its Services with service=NAME, or split them over further credentials`,
  );
}

/** What one entry yields, whether or not the class allows its kind. */
export function resolveEntry(entry: NameEntry, context: NameContext): Resolved {
  const found = NAME_RESOLVERS[entry.kind].resolve(context, entryValue(entry, context.pod));
  // A name built from valid parts can be invalid: too long for DNS, or made from an IPv6 address that ends in "::".
  return found.filter((item) => item instanceof Refusal || item.type !== 'dns' || isDnsName(item.value));
}

export function checkEntries(entries: NameEntry[], policy: Policy): void {
  for (const entry of entries) {
    const refusal = entryRefusal(entry, policy);
    if (refusal) throw refusal;
  }
}

export function entryRefusal(entry: NameEntry, policy: Policy): Refusal | undefined {
  return lacksPermission(policy, permissionFor(entry), `the name entry ${formatNameEntry(entry)}`);
}

export function byType(names: Name[]): Names {
  const values = (type: Name['type']): string[] => names.filter((name) => name.type === type).map(({ value }) => value);
  return { dnsNames: values('dns'), ips: values('ip'), uris: values('uri') };
}

function isOpenEnded({ kind, value }: NameEntry): boolean {
  return value === undefined && NAME_RESOLVERS[kind].openEnded === true;
}
