/** The verdict on a credential's certificate: is it renewed, does the app have it, and must the pod be replaced? */
import { annotationKey } from '../../shared/annotations/credential.ts';
import type { CertificateFacts, Holding } from '../../shared/contract/app-report.ts';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import type { Pod } from '../cache/objects.ts';
import type { PodCredential } from '../cache/pod-credentials.ts';
import type { CredentialFacts, PodProblem, StoredReport } from '../cache/record.ts';
import { SPARED_CAUSES } from '../cache/spared.ts';
import { atShare, lateAt, lifeOf, overdueAt, secondReadDeadline, type Timeline, usualEvictionAt } from './times.ts';

/** One credential of a pod, with all that is known about it. */
export interface Case {
  pod: Pod;
  credential: PodCredential;
  facts: CredentialFacts;
  /** The admin lets podtls evict pods. */
  mayEvict: boolean;
  time: Timeline;
}

/** The plan to replace a pod. */
export interface Replacement {
  credential: string;
  cause: 'renewal' | 'trust';
  /** It is evicted between these times: earlier than `latestAt` only if the others of its workload need the time. */
  earliestAt: number;
  latestAt: number;
  /** The certificate that the app holds, where that is the cause. */
  held?: CertificateFacts;
  /** Reads alone speak against the app, so its other ports must first be tried while the files have this serial. */
  tryPorts?: string;
}

export interface CertificateVerdict {
  problems: PodProblem[];
  replacement?: Replacement;
}

export function judgeCertificate(each: Case): CertificateVerdict {
  const { report } = each.facts;
  if (!report?.certificate) return { problems: [] };
  const app = judgeApp(each, report, report.certificate);
  const ofFiles = each.pod.once ? undefined : filesProblem(each, report, report.certificate);
  // With expired files the app's certificate has expired too, and that need not be said twice.
  const problems = ofFiles
    ? [ofFiles, ...app.problems.filter(({ reason }) => reason !== ofFiles.reason)]
    : app.problems;
  // While renewals fail, a new pod would get no certificate.
  const isRenewed = !ofFiles || ofFiles.reason === 'CertificateExpiring';
  return { problems, replacement: isRenewed ? app.replacement : undefined };
}

function filesProblem(
  { credential, facts, time }: Case,
  report: StoredReport,
  files: CertificateFacts,
): PodProblem | undefined {
  const fix = report.isFixed
    ? 'put a newer certificate in its Secret'
    : `read the log of container ${SIDECAR_NAME}, and check that the pod reaches the issuer and that its node's clock is right`;
  const [name, expiry] = [`credential "${credential.name}"`, timestamp(files.notAfter)];
  if (time.isPast(files.notAfter))
    return { reason: 'CertificateExpired', message: `${name} expired at ${expiry}, and was not renewed: ${fix}` };
  if (report.isFixed) {
    if (!time.isPast(lateAt(files))) return undefined;
    return {
      reason: 'CertificateExpiring',
      message: `${name} expires at ${expiry}, and podtls cannot renew it: ${fix}`,
    };
  }
  // A refusal names the cause better.
  if (!time.isPast(overdueAt(files)) || facts.refusal) return undefined;
  return { reason: 'RenewalOverdue', message: `${name} is overdue for renewal, and expires at ${expiry}: ${fix}` };
}

function judgeApp(each: Case, report: StoredReport, files: CertificateFacts): CertificateVerdict {
  const { pod, time } = each;
  const { holds, mayHold, rereads, staleSince } = report;
  if (!holds) return { problems: mayHold && time.isPast(lateAt(mayHold)) ? [notObserved(each, mayHold)] : [] };
  if (holds.serial === files.serial && !pod.once) return { problems: [] };
  // Such an app reads its key only when it needs it.
  if ((rereads === 'regularly' || rereads === 'on-connect') && holds.evidence === 'reads') {
    const describe = rereads === 'regularly' ? idleRereader : connectedClient;
    return { problems: time.isPast(lateAt(holds)) ? [describe(each, holds)] : [] };
  }

  const isStale = pod.once !== undefined || staleSince !== undefined;
  const isReplaceable = !whyNotReplaced(each) && (pod.once !== undefined || files.notAfter > holds.notAfter);
  const replacement = isStale && isReplaceable ? planReplacement(each, report, holds) : undefined;
  const problems: PodProblem[] = [];
  if (time.isPast(holds.notAfter)) problems.push(expiry(each, holds, 'CertificateExpired'));
  if (replacement) {
    if (problems.length === 0 && !each.facts.evictionBlocked && time.isPast(lateAt(holds)))
      problems.push(expiry(each, holds, 'CertificateExpiring'));
  } else if (isStale && time.isPast(announcedAt(each, report, holds))) {
    if (!pod.once) problems.push(stale(each, holds));
    else if (problems.length === 0) problems.push(expiry(each, holds, 'CertificateExpiring'));
  }
  return { problems, replacement };
}

function planReplacement({ pod, credential }: Case, report: StoredReport, held: Holding): Replacement {
  const { certificate, staleSince = 0, rereads, portsTried } = report;
  const isOnReads = held.evidence === 'reads';
  // An app that is slow to take a certificate is not evicted for one that has only just come.
  const waits = [atShare(held, 1 / 3), credential.reload === 'auto' ? staleSince + lifeOf(held) / 20 : 0];
  const earliestAt = Math.max(...waits, isOnReads && rereads === 'once' ? secondReadDeadline(held) : 0);
  const needsHandshake = isOnReads && credential.hasOtherPorts && portsTried !== certificate?.serial;
  return {
    credential: credential.name,
    cause: 'renewal',
    earliestAt,
    latestAt: Math.max(earliestAt, usualEvictionAt(held, pod.uid)),
    held,
    tryPorts: needsHandshake ? certificate?.serial : undefined,
  };
}

/** When an app that nothing will replace becomes a problem. A Job is likely to end long before its certificate does. */
function announcedAt({ pod }: Case, { rereads }: StoredReport, held: Holding): number {
  if (held.evidence === 'reads' && rereads === 'once') return secondReadDeadline(held);
  return pod.once || (pod.spared === 'job' && held.evidence !== 'handshake') ? atShare(held, 2 / 3) : 0;
}

/** The cause and the fix, or undefined for a pod that podtls may replace. */
function whyNotReplaced({ pod, credential, mayEvict }: Case): string | undefined {
  const key = annotationKey(credential.name, 'reload');
  const tell = pod.once
    ? `raise ${annotationKey(credential.name, 'lifetime')} or remove podtls.io/mode`
    : `set ${key} to a hook, a signal or a command`;
  if (credential.reload === 'tells')
    return `Its reload has not made it take the new one. Fix: correct ${key}, and restart the pod`;
  if (credential.reload === 'none') return `Fix: replace the pod. For later pods, ${tell}, or set ${key} to evict`;
  if (!mayEvict)
    return `podtls does not replace the pod, since eviction is turned off. Fix: replace it. For later pods, ${tell}, or set the Helm value eviction.enabled`;
  if (credential.reload === 'evict' || !pod.spared) return undefined;
  return `podtls does not replace the pod, since ${SPARED_CAUSES[pod.spared]}. Fix: replace it. For later pods, ${tell}, or allow the eviction with ${key}: evict`;
}

function stale(each: Case, held: Holding): PodProblem {
  const { name } = each.credential;
  const rest = `which expires at ${timestamp(held.notAfter)}. ${whyNotReplaced(each) ?? 'Fix: restart the pod'}`;
  if (held.evidence === 'handshake') {
    const message = `the app still serves an old certificate on port ${held.port} (credential "${name}"), ${rest}`;
    return { reason: 'ServedCertificateStale', message };
  }
  const message = `the app has not read its renewed key (credential "${name}"), so it still holds an old certificate, ${rest}`;
  return { reason: 'FilesNotReread', message };
}

function expiry(each: Case, held: Holding, reason: 'CertificateExpiring' | 'CertificateExpired'): PodProblem {
  const when = `${reason === 'CertificateExpired' ? 'expired' : 'expires'} at ${timestamp(held.notAfter)}`;
  const name = `credential "${each.credential.name}"`;
  const what = each.pod.once
    ? `${name} ${when}, and with podtls.io/mode: once nothing renews it`
    : `the app holds a certificate (${name}) that ${when}`;
  return {
    reason,
    message: `${what}. ${whyNotReplaced(each) ?? 'podtls has not replaced the pod in time. Fix: delete it'}`,
  };
}

function notObserved({ credential: { name } }: Case, oldest: CertificateFacts): PodProblem {
  return {
    reason: 'AppNotObserved',
    message:
      `it is not known which certificate the app holds (credential "${name}"), since reads of the files cannot be seen in this pod. ` +
      `The one that it started with is valid until ${timestamp(oldest.notAfter)}. Fix: set ${annotationKey(name, 'verify-port')}, or ${annotationKey(name, 'reload')} to evict`,
  };
}

function idleRereader({ credential: { name } }: Case, lastRead: CertificateFacts): PodProblem {
  return {
    reason: 'AppNotObserved',
    message:
      `the app has reread its key at earlier renewals (credential "${name}"), but not since it read one whose certificate is valid until ${timestamp(lastRead.notAfter)}. ` +
      `That is usual for an idle app. To be sure, set ${annotationKey(name, 'verify-port')}`,
  };
}

function connectedClient({ credential: { name } }: Case, lastRead: CertificateFacts): PodProblem {
  return {
    reason: 'AppNotObserved',
    message:
      `the app rereads ca.crt and keeps a connection open (credential "${name}"), but the last key that it read has a certificate that is valid until ${timestamp(lastRead.notAfter)}. ` +
      `That is usual for a client that reads its key for each new connection. If this one does not, set ${annotationKey(name, 'reload')} to evict`,
  };
}
