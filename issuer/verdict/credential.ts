/** The verdict on one credential of a pod. Pure functions. */
import { annotationKey } from '../../shared/annotations/credential.ts';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';
import type { ProxyProblems } from '../../shared/contract/proxy.ts';
import { explainNoShell, runnerName } from '../../shared/contract/reload-command.ts';
import { timestamp } from '../../shared/process/clock.ts';
import {
  type CredentialRecord,
  MAX_MESSAGE_LENGTH,
  type PodProblem,
  PROBLEM_REASONS,
  recordOf,
  type StoredReport,
  type TrustVerdict,
} from '../cache/record.ts';
import { type Case, judgeCertificate, type Replacement } from './certificate.ts';
import { type Bundle, isBehind, isFixedByRestart, judgeTrust } from './trust.ts';
import { trustStaleMessage } from './trust-messages.ts';

/** What a replica knows of a class's roots. */
export interface ClassRoots {
  bundle: Bundle;
  /** When this replica saw the bundle change, or started. */
  changedAt: number;
  /** Says when the connections of a pod that is behind will fail. */
  breakage: string;
  /** Whether the namespace gets the bundle. */
  serves(namespace: string): boolean;
}

export interface CredentialVerdict {
  record: CredentialRecord;
  replacements: Replacement[];
}

export const EVICTION_DISABLED =
  'the pod asks to be evicted, by reload or on-trust-change, but the issuer may not evict pods: set the Helm value eviction.enabled';

/** After a change of the bundle, a sidecar reports within the first time, or within the second if it has lost its replica. */
const REPORT_MS = 15_000;
const RECONNECT_MS = 90_000;

/** `roots` is undefined while the class is not known, and the earlier verdict on trust then stands. */
export function judgeCredential(given: Case, roots: ClassRoots | undefined): CredentialVerdict {
  const each = given.pod.once ? { ...given, facts: { ...given.facts, report: reportOfOncePod(given) } } : given;
  const { credential, facts, mayEvict } = each;
  const certificate = judgeCertificate(each);
  const trust = judgeRoots(each, roots);
  const asked = mayEvict && facts.report?.partial?.asksForEviction ? atOnce(each, 'renewal') : undefined;
  const replacements = [certificate.replacement ?? asked ?? [], trust.replacement ?? []].flat();
  const evictionBlocked = replacements.length > 0 ? facts.evictionBlocked : undefined;
  const problems = [...certificate.problems, ...trust.problems, ...reportedProblems(each, evictionBlocked)]
    .map(({ reason, message }) => ({ reason, message: message.slice(0, MAX_MESSAGE_LENGTH) }))
    .sort((a, b) => PROBLEM_REASONS.indexOf(a.reason) - PROBLEM_REASONS.indexOf(b.reason));
  const record: CredentialRecord = {
    name: credential.name,
    class: credential.class,
    report: facts.report,
    reportedAt: facts.reportedAt,
    refusal: facts.refusal,
    tryPorts: facts.tryPorts === certificate.replacement?.tryPorts ? facts.tryPorts : undefined,
    evictionBlocked,
    trust: trust.verdict,
    willBeReplaced: certificate.replacement && true,
    problems,
  };
  return { record, replacements };
}

/** Such a pod has no sidecar to report, so its init container's termination message stands in. */
function reportOfOncePod({ pod, credential }: Case): StoredReport | undefined {
  const { written } = pod.once ?? {};
  if (!written) return undefined;
  const { notAfter, serial = '' } = written.credentials.get(credential.name) ?? {};
  if (notAfter === undefined) return {};
  const certificate = { serial, issuedAt: Math.min(written.at, notAfter), notAfter };
  return { certificate, holds: { ...certificate, evidence: 'stated' } };
}

function judgeRoots(
  each: Case,
  roots: ClassRoots | undefined,
): { verdict: TrustVerdict; problems: PodProblem[]; replacement?: Replacement } {
  const { pod, credential, facts, mayEvict, time } = each;
  const before = recordOf(pod, credential.name);
  const earlier = before?.problems.filter(({ reason }) => reason === 'TrustStale') ?? [];
  const unchanged = { verdict: before?.trust ?? 'unknown', problems: earlier };
  if (!roots) return unchanged;
  if (!roots.serves(pod.namespace)) return { verdict: 'unknown', problems: [] };
  const evidence = facts.report?.trust;
  const verdict = judgeTrust(pod, credential, evidence, roots.bundle);
  if (!isBehind(verdict)) return { verdict, problems: [] };
  // Every pod is behind for a moment after a new root, and saying so would be two more writes to each.
  if (verdict === 'NotReported' && !time.isPast(roots.changedAt + REPORT_MS)) return unchanged;
  if (verdict === 'NotReported' && earlier.length === 0 && !time.isPast(roots.changedAt + RECONNECT_MS))
    return { verdict, problems: [] };

  const evicts = mayEvict && credential.onTrustChange === 'evict';
  const behind = { credential: credential.name, reason: verdict };
  const message = trustStaleMessage(behind, credential.class, roots.breakage, evicts, evidence?.unread);
  const replacement = evicts && isFixedByRestart(verdict, evidence) ? atOnce(each, 'trust') : undefined;
  return { verdict, problems: [{ reason: 'TrustStale', message }], replacement };
}

function atOnce({ credential }: Case, cause: Replacement['cause']): Replacement {
  return { credential: credential.name, cause, earliestAt: 0, latestAt: 0 };
}

/** The problems that need no judgement, since the sidecar, the kubelet or another part of the issuer has named them. */
function reportedProblems(
  { pod, credential, facts, mayEvict }: Case,
  evictionBlocked: string | undefined,
): PodProblem[] {
  const { report, refusal } = facts;
  const { name } = credential;
  const subject = `credential "${name}"`;
  const ending = (what: string, notAfter: number | undefined): string =>
    notAfter === undefined ? '' : `. ${what} is valid until ${timestamp(notAfter)}`;
  const files = ending('The certificate in its files', report?.certificate?.notAfter);
  const held = ending('The certificate that the app holds', (report?.holds ?? report?.mayHold)?.notAfter);
  const asksForEviction = credential.reload === 'evict' || credential.onTrustChange === 'evict';
  const ofProxy = (problem: keyof ProxyProblems): string | undefined =>
    report?.proxy?.[problem] && `the proxy of ${subject}: ${report.proxy[problem]}`;
  const messages: Partial<Record<PodProblem['reason'], string | false | undefined>> = {
    RenewalRefused: refusal && `${subject} is not being renewed (${refusal.code}): ${refusal.message}${files}`,
    FilesChanged:
      report?.writeFailure &&
      `the sidecar cannot write the files of ${subject} (${report.writeFailure})${files}. Fix: keep the app from changing or filling their folder, and replace the pod`,
    ProxyPortTaken: ofProxy('portTaken'),
    AppUnreachable: ofProxy('appUnreachable'),
    ClientsRefused: ofProxy('clientsRefused'),
    ConnectFailed: ofProxy('connectFailed'),
    ReloadNeedsShell: pod.runnerWithoutShell === runnerName(name) && explainNoShell(runnerName(name)),
    // An app that has read a key can read it, and exits for another reason.
    KeyUserAssumed:
      credential.doubtfulUser !== undefined &&
      !report?.holds &&
      `the app keeps exiting, and may be unable to read its key (${subject}): only user ${credential.doubtfulUser} can, which ${annotationKey(name, 'app')} takes to be the user of the image. Fix: if the app runs as another user, set its runAsUser or podtls.io/run-as-user to that`,
    // An app that does not run will read the present files when it starts.
    ReloadFailed:
      credential.running > 0 &&
      report?.reloadFailure &&
      `the app cannot be told of new files (${subject})${held}. Fix ${annotationKey(name, 'reload')}, which is retried: ${report.reloadFailure}`,
    EvictionDisabled: asksForEviction && !mayEvict && `${subject}: ${EVICTION_DISABLED}`,
    EvictionBlocked:
      evictionBlocked &&
      `the pod must be replaced (${subject}), and podtls keeps trying, but ${evictionBlocked}${held}`,
    ServedCertificateStale:
      report?.partial?.stalePort !== undefined &&
      `the app still serves an old certificate on port ${report.partial.stalePort} (${subject}): set or fix ${annotationKey(name, 'reload')}`,
    VerifyPortSilent:
      credential.hasStatedPorts &&
      report?.silentPort &&
      `${silentPortMessage(name, report.silentPort)}. Fix: correct ${annotationKey(name, 'verify-port')}`,
    NotReported: report
      ? report.partial &&
        `it is not known which certificate the app holds (${subject}), since the sidecar is of release 0.2.0. Fix: replace the pod`
      : `nothing is known about ${subject}, since container ${SIDECAR_NAME} has not reported. If this lasts, read its log`,
  };
  return PROBLEM_REASONS.flatMap((reason) => {
    const message = messages[reason];
    return message ? { reason, message } : [];
  });
}

export function silentPortMessage(credential: string, { port, cause }: { port: number; cause: string }): string {
  return `port ${port} does not show which certificate the app serves (credential "${credential}"): ${cause}`;
}
