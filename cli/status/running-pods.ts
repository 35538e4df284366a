/** Sums up the verdicts on running pods as they are listed, and keeps only what is wrong. */

import type { Pod } from '../../issuer/index.ts';
import { timestamp } from '../../shared/process/clock.ts';
import type { Problem } from '../cluster/pods.ts';
import { failuresOf } from '../cluster/verdict.ts';

export interface Finding extends Problem {
  namespace?: string;
  name: string;
  since: string;
}

export class RunningPods {
  count = 0;
  readonly findings = { unhealthyPods: [] as Finding[], unknownPods: 0, refusedRenewals: [] as Finding[] };
  readonly #now: number;

  constructor(now: number) {
    this.#now = now;
  }

  add({ namespace, name, record, health }: Pod): void {
    this.count++;
    const since = (health?.status === 'False' && health.lastTransitionTime) || timestamp(this.#now);
    const failures = (record?.credentials ?? [])
      .flatMap((each) => failuresOf(each, this.#now))
      .map((problem) => ({ namespace, name, since, ...problem }));
    const worst = failures.find(({ reason }) => reason === health?.reason) ?? failures[0];
    if (worst) this.findings.unhealthyPods.push(worst);
    else if (health?.status === 'Unknown') this.findings.unknownPods++;
    this.findings.refusedRenewals.push(...failures.filter(({ reason }) => reason === 'RenewalRefused'));
  }
}
