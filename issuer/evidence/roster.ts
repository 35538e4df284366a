/** One replica's view of which pods of a class are behind: the ledger, and what its own pods have reported since. */

import type { BehindReason } from '../../kube/resources.ts';
import type { TrustReport } from '../../shared/contract/protocol.ts';
import type { Clock } from '../../shared/process/clock.ts';
import type { Pod, PodCredential } from '../cache/objects.ts';
import type { Ledger } from './ledger.ts';
import { entryKey, MAX_VERDICTS, readLedger } from './ledger.ts';
import type { NewestRoot, Verdict } from './verdict.ts';
import { judge, presumedVerdict } from './verdict.ts';

export interface Behind {
  pod: Pod;
  credential: PodCredential;
  key: string;
  reason: BehindReason;
}

interface Heard {
  verdict: Verdict;
  /** When this verdict was first heard, and when last. */
  since: number;
  at: number;
  isStored: boolean;
}

/** A connected pod polls at least once a minute. */
const HEARD_MS = 90_000;
/** Another replica may be this far ahead of ours in seeing a new root. */
const FOREIGN_ROOT_MS = 300_000;

export class Roster {
  ledger: Ledger = readLedger();
  readonly #clock: Pick<Clock, 'now'>;
  /** The bundle's roots, with the time at which this replica saw each one added. */
  #roots = new Map<string, number>();
  #newest: NewestRoot | undefined;
  readonly #heard = new Map<string, Heard>();

  constructor(clock: Pick<Clock, 'now'>) {
    this.#clock = clock;
  }

  get newest(): NewestRoot | undefined {
    return this.#newest;
  }

  /** False while the bundle has never gained a root and no pod is reported, so that there is nothing to track. */
  get isActive(): boolean {
    return Boolean(this.#newest?.addedAt) || this.#heard.size > 0 || this.ledger.roots.size > 0;
  }

  has(root: string): boolean {
    return this.#roots.has(root);
  }

  /** `roots` has the ID of each root in the bundle, and when it was added as far as the source knows, or else 0. */
  update(roots: Map<string, number>, ledger: Ledger): void {
    this.ledger = ledger;
    if (roots.size > 0) {
      const isFirst = this.#roots.size === 0;
      const now = this.#clock.now();
      this.#roots = new Map([...roots].map(([id, known]) => [id, this.#roots.get(id) ?? (isFirst ? known : now)]));
    }
    const [newest] = [...this.#roots]
      .map(([id, seenAt]) => ({ id, addedAt: ledger.roots.get(id)?.addedAt ?? seenAt }))
      .sort((a, b) => b.addedAt - a.addedAt || (a.id < b.id ? -1 : 1));
    if (newest?.id !== this.#newest?.id) this.#heard.clear();
    this.#newest = newest;
  }

  /** Takes the report of a pod whose files hold the present bundle. Returns whether its verdict has changed. */
  hear(pod: Pod, credential: PodCredential, report: TrustReport): boolean {
    if (!this.#newest) return false;
    const key = entryKey(pod, credential);
    const now = this.#clock.now();
    const heard = this.#heard.get(key);
    const verdict = judge(report, credential);
    if (!verdict) return false;
    const changed = verdict !== this.#verdictOn(pod, key);
    if (!changed && !heard && verdict === 'Trusts') return false;
    const since = heard?.verdict === verdict ? heard.since : now;
    this.#heard.set(key, { verdict, since, at: now, isStored: !changed && (heard?.isStored ?? true) });
    return changed;
  }

  /** Since when this replica has heard the pod's present verdict. Undefined if the pod does not poll here. */
  heardSince({ key, reason }: Behind): number | undefined {
    const heard = this.#heard.get(key);
    return heard?.verdict === reason && this.#clock.now() - heard.at < HEARD_MS ? heard.since : undefined;
  }

  /** `credentials` are those of the class, in every pod that it serves. */
  behind(credentials: Holder[]): Behind[] {
    return credentials.flatMap(({ pod, credential }) => {
      // A container that has yet to start will read the present files.
      if (credential.appStartedAt === undefined) return [];
      const key = entryKey(pod, credential);
      const reason = this.#verdictOn(pod, key);
      return reason === 'Trusts' ? [] : { pod, credential, key, reason };
    });
  }

  /** The ledger's roots with this replica's news, and without pods and roots that are gone. Call `stored` once it is written. */
  merge(credentials: Holder[]): { roots: Ledger['roots']; stored(): void } {
    const newest = this.#newest;
    const now = this.#clock.now();
    const roots: Ledger['roots'] = new Map();
    for (const [id, entry] of this.ledger.roots) {
      if (this.#roots.has(id)) roots.set(id, { addedAt: entry.addedAt, verdicts: new Map() });
      else if (entry.addedAt > now - FOREIGN_ROOT_MS) roots.set(id, entry);
    }
    if (newest) {
      const verdicts = credentials
        .map(({ pod, credential }) => ({ pod, key: entryKey(pod, credential) }))
        .map(({ pod, key }) => ({ pod, key, verdict: this.#verdictOn(pod, key) }))
        .filter(({ pod, verdict }) => verdict !== presumedVerdict(pod, newest))
        // If the ledger is full, what is left out must be evidence for a pod, and not against one.
        .sort((a, b) => Number(a.verdict === 'Trusts') - Number(b.verdict === 'Trusts'))
        .slice(0, MAX_VERDICTS)
        .map(({ key, verdict }) => [key, verdict] as const);
      if (newest.addedAt > 0 || verdicts.length > 0)
        roots.set(newest.id, { addedAt: newest.addedAt, verdicts: new Map(verdicts) });
    }
    const news = [...this.#heard];
    const stored = (): void => {
      for (const [key, heard] of news) {
        const present = this.#heard.get(key);
        if (present?.verdict === heard.verdict) present.isStored = true;
        if (present?.isStored && (present.verdict === 'Trusts' || now - present.at >= HEARD_MS))
          this.#heard.delete(key);
      }
    };
    return { roots, stored };
  }

  #verdictOn(pod: Pod, key: string): Verdict {
    if (!this.#newest) return 'Trusts';
    const heard = this.#heard.get(key);
    if (heard && !heard.isStored) return heard.verdict;
    return this.ledger.roots.get(this.#newest.id)?.verdicts.get(key) ?? presumedVerdict(pod, this.#newest);
  }
}

export interface Holder {
  pod: Pod;
  credential: PodCredential;
}
