/** From the state of each object that trust is written to, to what that means for each class. No I/O. */

import { isDeepStrictEqual } from 'node:util';
import type { CredentialClass } from '../../../kube/resources.ts';
import { TRUST_CONFIG_MAP } from '../../../shared/contract/names.ts';
import { unique } from '../../../shared/values/list.ts';
import type { Warning } from '../../sources/source.ts';
import type { Copy } from './bundle-copies.ts';
import type { ClassBundle, Entry, TrustPlan } from './plan.ts';
import type { Progress } from './write-queue.ts';

export interface PlannedConfigMap {
  plan: TrustPlan;
  stale: Entry[];
  /** The classes whose key it should no longer have. */
  withdrawn: string[];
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

type Complaints = Pick<Publication, 'tooLargeIn' | 'refusedIn'>;

/** What one namespace means for the classes, which are given by name. */
interface Outcome {
  pending: string[];
  tooLarge: string[];
  refused: string[];
  cause: string;
}

const MAX_NAMED = 10;
/** Stands for the issuer's own keys. No class has this name. */
const ISSUER = '';

/** Sums up the namespaces. A change in one of them costs only what that one concerns. */
export class Tally {
  readonly #outcomes = new Map<string, Outcome>();
  readonly #pending = new NamespacesByClass();
  readonly #tooLarge = new NamespacesByClass();
  readonly #refused = new NamespacesByClass();
  /** Sorted lists, until one of their namespaces changes. */
  readonly #complaints = new Map<string, Complaints>();

  get hasIssuerBundle(): boolean {
    return this.#pending.of(ISSUER).size === 0;
  }

  /** Without `planned`, podtls keeps no ConfigMap in the namespace. */
  set(namespace: string, planned: PlannedConfigMap | undefined, progress: Progress): void {
    const [before, now] = [this.#outcomes.get(namespace), planned && outcomeOf(planned, progress)];
    if (isDeepStrictEqual(before, now)) return;
    if (now) this.#outcomes.set(namespace, now);
    else this.#outcomes.delete(namespace);
    this.#pending.move(namespace, before?.pending, now?.pending);
    this.#tooLarge.move(namespace, before?.tooLarge, now?.tooLarge);
    this.#refused.move(namespace, before?.refused, now?.refused);
    for (const { tooLarge = [], refused = [] } of [before ?? {}, now ?? {}] as Partial<Outcome>[])
      for (const name of [...tooLarge, ...refused]) this.#complaints.delete(name);
  }

  publicationOf({ name, content }: ClassBundle, copies: (Copy & Progress)[]): Publication {
    const isAwaited = this.#pending.of(name).size > 0 || copies.some(({ isPending }) => isPending);
    return {
      pem: isAwaited || this.#tooLarge.of(name).size > 0 ? '' : (content?.text ?? ''),
      ...this.#complaintsOf(name),
      failures: copies.flatMap(({ key, problem }) => (problem ? `${key} cannot be written: ${problem}` : [])),
    };
  }

  #complaintsOf(name: string): Complaints {
    const complaints = this.#complaints.get(name) ?? {
      tooLargeIn: [...this.#tooLarge.of(name)].sort(),
      refusedIn: [...this.#refused.of(name)]
        .sort()
        .map((namespace) => ({ namespace, cause: this.#outcomes.get(namespace)?.cause ?? '' })),
    };
    if (complaints.tooLargeIn.length + complaints.refusedIn.length > 0) this.#complaints.set(name, complaints);
    return complaints;
  }
}

class NamespacesByClass {
  readonly #sets = new Map<string, Set<string>>();

  of(className: string): Set<string> {
    return this.#sets.get(className) ?? new Set();
  }

  move(namespace: string, from: string[] = [], to: string[] = []): void {
    for (const name of from) if (this.of(name).delete(namespace) && this.of(name).size === 0) this.#sets.delete(name);
    for (const name of to) this.#sets.set(name, this.of(name).add(namespace));
  }
}

/** Undefined for a namespace that concerns no class right now. */
function outcomeOf(
  { plan, stale, withdrawn }: PlannedConfigMap,
  { isPending, problem }: Progress,
): Outcome | undefined {
  if (!isPending && !problem && plan.tooLarge.length === 0) return undefined;
  const ownersOf = (entries: Entry[]): string[] => entries.flatMap(({ className }) => className ?? []);
  const concerned = [...ownersOf(stale), ...withdrawn];
  return {
    pending: isPending ? unique(stale.map(({ className = ISSUER }) => className)) : [],
    tooLarge: plan.tooLarge,
    // A problem that concerns no single class is reported on all of them.
    refused: problem ? unique(concerned.length > 0 ? concerned : ownersOf(plan.entries)) : [],
    cause: problem ?? '',
  };
}

/** Whether the class's status says that its bundle does not fit in some namespace. */
export function isLeftOutSomewhere(object: CredentialClass | undefined): boolean {
  return object?.status?.conditions?.some(({ reason }) => reason === 'BundleTooLarge') ?? false;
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
