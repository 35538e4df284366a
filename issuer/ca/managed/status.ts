/** A managed CA as its class's status shows it. */

import type { CaStatus, RootStatus } from '../../../kube/resources.ts';
import type { ProbeRoots } from '../../../shared/contract/protocol.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import type { Ca } from './stored-format.ts';
import type { Rules } from './times.ts';
import { dueAt, halfLife, lastOldLeafExpiry, retiresAt, signerOf } from './times.ts';

export function describeCa(ca: Ca, rules: Rules, now: number): CaStatus | undefined {
  const signer = signerOf(ca, now);
  if (!signer) return undefined;
  const place = ca.generations.indexOf(signer);
  const roots = ca.generations.map(
    ({ id, notAfter, signsFrom }, index): RootStatus => ({
      id,
      role: index === place ? 'signing' : index < place ? 'retired' : 'next',
      notAfter: timestamp(notAfter),
      ...(signsFrom !== undefined && { signsFrom: timestamp(signsFrom) }),
    }),
  );
  const status = (stage: CaStatus['stage'], until?: number): CaStatus => ({
    stage,
    notBefore: timestamp(signer.createdAt),
    notAfter: timestamp(signer.notAfter),
    ...(until !== undefined && { nextStageAt: timestamp(until) }),
    roots,
  });

  const next = ca.generations[place + 1];
  if (next?.signsFrom !== undefined) {
    const due = Math.min(dueAt(next, signer, rules), next.signsFrom);
    const isEarly = due < next.signsFrom || next.stored.onDemand;
    return {
      ...status('Waiting', now < due ? due : next.signsFrom),
      ...(isEarly && { earliestSwitchAt: timestamp(due) }),
    };
  }
  if (next) return status('Publishing');
  const lastOldLeaf = lastOldLeafExpiry(ca, signer);
  return place > 0 && now < lastOldLeaf
    ? status('Retiring', Math.min(lastOldLeaf, halfLife(signer, rules)))
    : status('Steady', halfLife(signer, rules));
}

/** Undefined unless the CA has an older root to serve as the control. */
export function probeRootsOf(ca: Ca, now: number): ProbeRoots | undefined {
  const [newest, signer] = [ca.generations.at(-1), signerOf(ca, now)];
  const control = newest === signer ? ca.generations.at(-2) : signer;
  return newest && control && now < retiresAt(control) ? { newest: newest.id, control: control.id } : undefined;
}
