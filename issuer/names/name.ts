import { type NameEntry, POD_PLACEHOLDER } from '../../shared/annotations/name-entry.ts';
import type { Refusal } from '../../shared/contract/refusal.ts';
import { isDnsName, normalizeDnsName } from '../../shared/values/dns.ts';
import { canonicalIp } from '../../shared/values/ip.ts';
import type { NameFacts } from '../cache/facts.ts';
import type { Pod } from '../cache/objects.ts';
import type { Policy } from '../policy/policy.ts';
import type { Domains } from '../runtime/settings.ts';

export interface Name {
  type: 'dns' | 'ip' | 'uri';
  value: string;
  /** Where the name came from, in words. */
  origin: string;
  /** The name is short, or may soon belong to another workload, so it must not be in a Kerberos principal. */
  ephemeral?: true;
  /** At the limit on names, such a name is left out first, and it never holds up a start. */
  expendable?: true;
}

/** What an entry yields: names, and for each name that it cannot give, why not. */
export type Resolved = (Name | Refusal)[];

export interface NameContext {
  pod: Pod;
  policy: Policy;
  facts: NameFacts;
  domains: Domains;
}

/** One kind of entry in `podtls.io/names`. Its syntax and permission are in shared/annotations/name-entry.ts. */
export interface NameResolver {
  /** `value` is the text after "=", or empty. */
  resolve(context: NameContext, value: string): Resolved;
  /** The objects that it reads besides the pod. If there are any, its names can change while the pod runs. */
  reads: ('services' | 'node' | 'listeners')[];
  /** Without a value it yields whatever exists and is allowed, and the app's start does not wait for it. */
  openEnded?: true;
}

export function entryValue({ value = '' }: NameEntry, pod: Pod): string {
  return value.replaceAll(POD_PLACEHOLDER, pod.name);
}

/** A host name or an IP in its canonical form. Undefined for any other text. */
export function toName(address: string, origin: string): Name | undefined {
  const ip = canonicalIp(address.trim());
  // Go's verifier takes ::ffff:192.0.2.1 for 192.0.2.1, so an IPv6 range must not be a way to IPv4 addresses.
  if (ip) return { type: 'ip', value: ip.replace(/^::ffff:(?=\d+\.)/, ''), origin };
  const value = normalizeDnsName(address);
  return isDnsName(value) ? { type: 'dns', value, origin } : undefined;
}
