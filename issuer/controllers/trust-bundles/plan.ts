/** Decides what a namespace's trust ConfigMap should hold, as a pure function. */

import {
  BUNDLE_KEY,
  DEFAULT_CLASS,
  INJECTION_ENABLED,
  INJECTION_LABEL,
  ISSUER_ADDRESS_KEY,
  ISSUER_CA_KEY,
  trustKeyOf,
} from '../../../shared/contract/names.ts';
import type { Namespace } from '../../cache/objects.ts';
import type { Fingerprint, TrustConfigMap } from '../../cache/trust-config-map.ts';
import { getsBundle } from '../../policy/access.ts';
import { isOptedIn } from '../../policy/opt-in.ts';
import type { Policy } from '../../policy/policy.ts';
import { digest } from '../../runtime/digest.ts';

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
  /** Whether the plan hands out scarce room or keeps a key, and so holds only for the ConfigMap as it was seen. */
  dependsOnPresent: boolean;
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
  const version = digest(entries.map(({ key, content }) => (content ? key + content.digest : '')).join(''));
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
  const dependsOnPresent = entries.some((entry) => entry.className && (!entry.content || isLarge(entry)));
  return { version, entries, tooLarge: [...tooLarge], dependsOnPresent };
}

/** Tells which namespaces' plans may differ between two states of the facts. Undefined if no plan does. */
export function changeBetween(
  before: TrustFacts | undefined,
  now: TrustFacts,
): ((namespace: Namespace, present: TrustConfigMap | undefined) => boolean) | undefined {
  if (before?.issuerBundle !== now.issuerBundle || before.issuerAddress !== now.issuerAddress) return () => true;
  const changed = [...missingFrom(before.classes, now.classes), ...missingFrom(now.classes, before.classes)];
  if (changed.length === 0) return undefined;
  if (changed.some(({ name }) => name === DEFAULT_CLASS)) return () => true;
  return (namespace, present) => {
    const views = [namespace, asOptedIn(namespace)];
    return changed.some((each) => views.some((view) => isGiven(each, view, present, now.ownNamespace)));
  };
}

function missingFrom(others: ClassBundle[], classes: ClassBundle[]): ClassBundle[] {
  const byName = new Map(others.map((each) => [each.name, each]));
  return classes.filter(({ name, policy, content }) => {
    const other = byName.get(name);
    return !other || other.policy !== policy || other.content !== content;
  });
}

export function asOptedIn(namespace: Namespace): Namespace {
  return { ...namespace, labels: { ...namespace.labels, [INJECTION_LABEL]: INJECTION_ENABLED } };
}

/** The published bundle of a class that cannot be read stays in the ConfigMap. */
function isGiven(
  { name, policy }: ClassBundle,
  namespace: Namespace,
  present: TrustConfigMap | undefined,
  ownNamespace: string,
): boolean {
  return policy ? getsBundle(policy, namespace, ownNamespace) : Boolean(present?.keys.has(trustKeyOf(name)));
}

function entriesFor(namespace: Namespace, present: TrustConfigMap | undefined, facts: TrustFacts): Entry[] {
  const { classes, issuerBundle, issuerAddress, ownNamespace } = facts;
  const given = classes.filter((each) => isGiven(each, namespace, present, ownNamespace));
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
