/** Decides what a namespace's trust ConfigMap should hold, as a pure function. */

import {
  BUNDLE_KEY,
  DEFAULT_CLASS,
  ISSUER_ADDRESS_KEY,
  ISSUER_CA_KEY,
  trustKeyOf,
} from '../../../shared/contract/names.ts';
import type { Namespace } from '../../cache/objects.ts';
import type { Fingerprint, TrustConfigMap } from '../../cache/trust-config-map.ts';
import { getsBundle } from '../../policy/access.ts';
import { isOptedIn } from '../../policy/opt-in.ts';
import type { Policy } from '../../policy/policy.ts';

export interface Content extends Fingerprint {
  text: string;
}

export interface ClassBundle {
  name: string;
  /** Undefined for a class that is invalid, or not read yet. */
  policy: Policy | undefined;
  content: Content | undefined;
}

export interface TrustFacts {
  /** In the order in which large bundles get room. */
  classes: ClassBundle[];
  ownNamespace: string;
  issuerBundle: Content;
  issuerAddress: Content | undefined;
}

export interface Entry {
  key: string;
  /** Undefined for the issuer's own keys. */
  className?: string;
  /** Undefined if the key stays as it is: its content is not known right now, or does not fit. */
  content: Content | undefined;
}

export interface TrustPlan {
  /** Changes when the bundles that the namespace should get change. The namespace's editors cannot change it. */
  version: string;
  /** Empty if the namespace should have no ConfigMap. */
  entries: Entry[];
  /** The classes whose present bundle does not fit. */
  tooLarge: string[];
}

/** The API server's limit on the values of a ConfigMap. */
export const MAX_BYTES = 2 ** 20;
/** A large bundle leaves this much room, for other classes and for the next roots of those that are there. */
const RESERVE_BYTES = 64 * 1024;
const SMALL_BYTES = 16 * 1024;

export function planTrust(namespace: Namespace, present: TrustConfigMap | undefined, facts: TrustFacts): TrustPlan {
  const sizeNow = ({ key }: Entry): number => present?.keys.get(key)?.bytes ?? 0;
  const growth = (entry: Entry): number => (entry.content ? entry.content.bytes - sizeNow(entry) : 0);
  const entries = entriesFor(namespace, present, facts);
  const version = entries.flatMap(({ key, content }) => (content ? key + content.digest : [])).join();
  // Bundles that are already in the ConfigMap keep their space, so a bundle that is new or has grown never pushes
  // another out.
  let used = entries.reduce(
    (sum, entry) => sum + (entry.className ? sizeNow(entry) + Math.min(growth(entry), 0) : (entry.content?.bytes ?? 0)),
    0,
  );
  const isLarge = (entry: Entry): number => Number(growth(entry) > SMALL_BYTES);
  const tooLarge = new Set<string>();
  for (const entry of entries.toSorted((a, b) => isLarge(a) - isLarge(b))) {
    if (!entry.className || growth(entry) <= 0) continue;
    if (used + growth(entry) <= MAX_BYTES - isLarge(entry) * RESERVE_BYTES) used += growth(entry);
    else {
      entry.content = undefined;
      tooLarge.add(entry.className);
    }
  }
  return { version, entries, tooLarge: [...tooLarge] };
}

function entriesFor(namespace: Namespace, present: TrustConfigMap | undefined, facts: TrustFacts): Entry[] {
  const { classes, issuerBundle, issuerAddress, ownNamespace } = facts;
  // The published bundle of a class that cannot be read stays in the ConfigMap.
  const given = classes.filter(({ name, policy }) =>
    policy ? getsBundle(policy, namespace, ownNamespace) : present?.keys.has(trustKeyOf(name)),
  );
  const isServed = isOptedIn(namespace, ownNamespace);
  if (!isServed && given.length === 0) return [];
  const usual = (isServed ? classes : given).find(({ name }) => name === DEFAULT_CLASS);
  return [
    { key: ISSUER_CA_KEY, content: issuerBundle },
    { key: ISSUER_ADDRESS_KEY, content: issuerAddress },
    ...(isServed || usual ? [{ key: BUNDLE_KEY, className: usual?.name, content: usual?.content }] : []),
    ...given.map(({ name, content }) => ({ key: trustKeyOf(name), className: name, content })),
  ].filter(({ content }) => content?.text !== '');
}

/** The entries that the ConfigMap lacks, or holds with other content. */
export function staleEntries({ entries }: TrustPlan, present: TrustConfigMap | undefined): Entry[] {
  return entries.filter(({ key, content }) => content && content.digest !== present?.keys.get(key)?.digest);
}

/** The keys that are to be withdrawn. */
export function surplusKeys({ entries }: TrustPlan, present: TrustConfigMap | undefined): string[] {
  const wanted = new Set(entries.map(({ key }) => key));
  return [...(present?.keys.keys() ?? [])].filter((key) => !wanted.has(key));
}
