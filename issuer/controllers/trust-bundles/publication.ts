/** From the state of each trust ConfigMap to what that means for each class. Pure functions. */

import { TRUST_CONFIG_MAP } from '../../../shared/contract/names.ts';
import { unique } from '../../../shared/values/list.ts';
import type { Warning } from '../../sources/source.ts';
import type { Copy } from './bundle-copies.ts';
import type { ClassBundle, Entry, TrustPlan } from './plan.ts';
import type { Progress, Write } from './write-queue.ts';

export interface PlannedConfigMap {
  key: string;
  namespace: string;
  plan: TrustPlan;
  stale: Entry[];
  /** The classes whose key it should no longer have. */
  withdrawn: string[];
  write: Write;
}

export interface Publication {
  /** The class's bundle, once it is in every namespace that does not refuse it. Else empty. */
  pem: string;
  /** Namespaces, sorted. */
  tooLargeIn: string[];
  refusedIn: { namespace: string; cause: string }[];
  /** Why its other copies are out of date. */
  failures: string[];
}

const MAX_NAMED = 10;

export function tally(
  bundles: ClassBundle[],
  configMaps: PlannedConfigMap[],
  copies: Copy[],
  progress: Map<string, Progress>,
): { classes: Map<string, Publication>; hasIssuerBundle: boolean } {
  const classes = new Map<string | undefined, Publication>(
    bundles.map(({ name, content }) => [
      name,
      { pem: content?.text ?? '', tooLargeIn: [], refusedIn: [], failures: [] },
    ]),
  );
  const ownersOf = (entries: Pick<Entry, 'className'>[]): Publication[] =>
    unique(entries.flatMap(({ className }) => classes.get(className) ?? []));
  let hasIssuerBundle = true;
  for (const { key, namespace, plan, stale, withdrawn } of configMaps.toSorted((a, b) => (a.key < b.key ? -1 : 1))) {
    const { isPending, problem } = progress.get(key) ?? {};
    for (const name of plan.tooLarge) classes.get(name)?.tooLargeIn.push(namespace);
    if (isPending) for (const each of ownersOf(stale)) each.pem = '';
    if (isPending && stale.some(({ className }) => !className)) hasIssuerBundle = false;
    if (!problem) continue;
    // A problem that concerns no single class is reported on all of them.
    const concerned = ownersOf([...stale, ...withdrawn.map((className) => ({ className }))]);
    for (const each of concerned.length > 0 ? concerned : ownersOf(plan.entries))
      each.refusedIn.push({ namespace, cause: problem });
  }
  for (const copy of copies) {
    const { isPending, problem } = progress.get(copy.key) ?? {};
    for (const each of ownersOf([copy])) {
      if (isPending) each.pem = '';
      if (problem) each.failures.push(`${copy.key} cannot be written: ${problem}`);
    }
  }
  for (const each of classes.values()) if (each.tooLargeIn.length > 0) each.pem = '';
  return { classes: classes as Map<string, Publication>, hasIssuerBundle };
}

export function publicationWarnings({ tooLargeIn, refusedIn, failures }: Publication): Warning[] {
  const type = 'TrustPublished';
  const warnings: Warning[] = [];
  if (tooLargeIn.length > 0) {
    warnings.push({
      type,
      reason: 'BundleTooLarge',
      message: `the trust bundle is too large for the ConfigMap ${TRUST_CONFIG_MAP}, which holds 1 MiB for all classes, in ${some(tooLargeIn)}. Pods with a sidecar still get it, but a rotation stays in Publishing: name fewer roots in spec.additionalTrust`,
    });
  }
  if (refusedIn.length > 0) {
    const causes = refusedIn.map(({ namespace, cause }) => `${namespace} (${cause})`);
    warnings.push({
      type,
      reason: 'NamespaceRefuses',
      message: `the ConfigMap ${TRUST_CONFIG_MAP} is out of date in ${some(causes)}. No rotation waits for it: remove the cause, or delete that ConfigMap`,
    });
  }
  return [...warnings, ...failures.map((message) => ({ type, reason: 'BundleNotWritten', message }))];
}

function some(namespaces: string[]): string {
  const more = namespaces.length > MAX_NAMED ? ` and ${namespaces.length - MAX_NAMED} more` : '';
  return `the namespace${namespaces.length > 1 ? 's' : ''} ${namespaces.slice(0, MAX_NAMED).join(', ')}${more}`;
}
