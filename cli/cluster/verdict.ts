/** Reads the verdict that the issuer has stored on a pod. */

import { type CredentialRecord, overdueAt, PROBLEM_STATUS } from '../../issuer/index.ts';
import { timestamp } from '../../shared/process/clock.ts';
import type { Problem } from './pods.ts';

/** Longer than an issuer takes to store a verdict that has changed. */
const WRITE_MS = 30_000;

/** What has failed, or will unless a person acts. */
export function failuresOf(record: CredentialRecord, now: number): Problem[] {
  const stored = record.problems.filter(({ reason }) => PROBLEM_STATUS[reason] === 'False');
  return stored.length > 0 ? stored : outdated(record, now);
}

/** What podtls does not know. */
export function doubtsOf({ problems }: CredentialRecord): Problem[] {
  return problems.filter(({ reason }) => PROBLEM_STATUS[reason] === 'Unknown');
}

/** While no issuer runs, nobody changes a verdict, so its dates are checked here too. */
function outdated({ name, report, willBeReplaced }: CredentialRecord, now: number): Problem[] {
  const { certificate, holds, isFixed } = report ?? {};
  const fix = 'and no issuer has updated the verdict on the pod: see "podtls status"';
  const expired = [certificate, willBeReplaced ? holds : undefined].find((each) => each && each.notAfter <= now);
  if (expired) {
    const message = `credential "${name}" expired at ${timestamp(expired.notAfter)}, ${fix}`;
    return [{ reason: 'CertificateExpired', message }];
  }
  const isRenewed = certificate && !isFixed && holds?.evidence !== 'stated';
  if (!isRenewed || now < overdueAt(certificate) + WRITE_MS) return [];
  return [{ reason: 'RenewalOverdue', message: `credential "${name}" is overdue for renewal, ${fix}` }];
}
