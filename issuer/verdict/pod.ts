/** The one verdict on a pod: its condition and its record, and the Events that follow from a change of them. */
import type { Condition } from '../../kube/cluster.ts';
import { HEALTHY_CONDITION } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import type { Pod } from '../cache/objects.ts';
import {
  type CredentialFacts,
  type CredentialRecord,
  MAX_MESSAGE_LENGTH,
  type PodRecord,
  PROBLEM_REASONS,
  PROBLEM_STATUS,
  recordOf,
} from '../cache/record.ts';
import type { EventContent } from '../events/reasons.ts';
import type { Replacement } from './certificate.ts';
import { type ClassRoots, judgeCredential, silentPortMessage } from './credential.ts';
import { Timeline } from './times.ts';

export interface Surroundings {
  now: number;
  mayEvict: boolean;
  rootsOf(className: string): ClassRoots | undefined;
  /** What this replica has learned about a credential, and the record does not have yet. */
  newsOf(credential: string): CredentialFacts | undefined;
}

export interface PodVerdict {
  record: PodRecord;
  condition: Condition;
  replacements: Replacement[];
  /** When the verdict may change by itself. */
  nextChangeAt: number;
}

/** An Event to keep in a slot of the pod, or to remove from it. Without a slot it is recorded once. */
export interface EventChange {
  slot?: string;
  content: EventContent | undefined;
}

export function judgePod(pod: Pod, { now, mayEvict, rootsOf, newsOf }: Surroundings): PodVerdict {
  const time = new Timeline(now);
  const verdicts = pod.credentials.map((credential) => {
    const facts = { ...recordOf(pod, credential.name), ...newsOf(credential.name) };
    return judgeCredential({ pod, credential, facts, mayEvict, time }, rootsOf(credential.class));
  });
  // Through JSON, so that it compares equal to one that was read back.
  const record: PodRecord = JSON.parse(
    JSON.stringify({ uid: pod.uid, credentials: verdicts.map((each) => each.record) }),
  );
  const { status, reason, message } = summarise(record.credentials);
  const since = pod.health?.status === status ? pod.health.lastTransitionTime : timestamp(now);
  return {
    record,
    condition: {
      type: HEALTHY_CONDITION,
      status,
      reason,
      // The API server would replace half of a surrogate pair, and the condition would never read back as written.
      message: message.slice(0, MAX_MESSAGE_LENGTH).replace(/\p{Surrogate}/gu, '?'),
      lastTransitionTime: since,
    },
    replacements: verdicts.flatMap((each) => each.replacements),
    nextChangeAt: time.next,
  };
}

function summarise(credentials: CredentialRecord[]): { status: string } & EventContent {
  const problems = credentials
    .flatMap((each) => each.problems)
    .sort((a, b) => PROBLEM_REASONS.indexOf(a.reason) - PROBLEM_REASONS.indexOf(b.reason));
  const [worst] = problems;
  if (worst) {
    const message = problems.map((each) => each.message).join('. Also, ');
    return { status: PROBLEM_STATUS[worst.reason], reason: worst.reason, message };
  }
  const planned = credentials.flatMap((each) => plannedReplacement(each) ?? []);
  if (planned.length > 0) return { status: 'True', reason: 'ReplacementPlanned', message: planned.join('. Also, ') };
  const current = credentials.map(({ name, report }) =>
    report?.certificate
      ? `credential "${name}" is valid until ${timestamp(report.certificate.notAfter)}`
      : `credential "${name}" is current`,
  );
  return { status: 'True', reason: 'CredentialsCurrent', message: current.join(', and ') };
}

function plannedReplacement({ name, report, willBeReplaced }: CredentialRecord): string | undefined {
  if (!willBeReplaced || !report?.holds) return undefined;
  return `the app holds a certificate (credential "${name}") that expires at ${timestamp(report.holds.notAfter)}, and takes no new one, so podtls will replace the pod before then`;
}

/** Each problem has one Event while it lasts. The condition outlives that Event, which the API server drops after an hour. */
export function eventsBetween(before: Pod, after: PodRecord): EventChange[] {
  return after.credentials.flatMap((now) => {
    const earlier = recordOf(before, now.name);
    const hasStatedPorts = before.credentials.some((each) => each.name === now.name && each.hasStatedPorts);
    return [...problemEvents(earlier, now), ...singleEvents(earlier, now, hasStatedPorts)];
  });
}

function problemEvents(earlier: CredentialRecord | undefined, now: CredentialRecord): EventChange[] {
  const [before, after] = [slotsOf(earlier), slotsOf(now)];
  const changes: EventChange[] = [];
  for (const [slot, content] of after)
    if (before.get(slot)?.message !== content.message) changes.push({ slot, content });
  for (const [slot, { reason }] of before) {
    if (after.has(slot)) continue;
    const { holds, certificate, partial } = now.report ?? {};
    const isCurrent = partial || (holds?.evidence === 'handshake' && holds.serial === certificate?.serial);
    const message = `the app serves the current certificate (credential "${now.name}")`;
    const recovered = isAboutPort(reason) && isCurrent;
    changes.push({ slot, content: recovered ? { reason: 'ServedCertificateCurrent', message } : undefined });
  }
  return changes;
}

function slotsOf(record: CredentialRecord | undefined): Map<string, EventContent> {
  // A sidecar that has yet to report is part of an ordinary start.
  const problems = record?.problems.filter(({ reason }) => reason !== 'NotReported') ?? [];
  // The worst problem of a slot comes last, and so stands.
  return new Map(
    problems.toReversed().map((each) => [`${isAboutPort(each.reason) ? 'port' : each.reason} ${record?.name}`, each]),
  );
}

function isAboutPort(reason: string): boolean {
  return reason === 'ServedCertificateStale' || reason === 'VerifyPortSilent';
}

/** What is worth saying once, though it leaves the pod healthy. */
function singleEvents(
  earlier: CredentialRecord | undefined,
  now: CredentialRecord,
  hasStatedPorts: boolean,
): EventChange[] {
  const { repaired, silentPort } = now.report ?? {};
  const planned = plannedReplacement(now);
  const contents: (EventContent | false)[] = [
    repaired !== undefined &&
      repaired !== earlier?.report?.repaired && {
        reason: 'FilesChanged',
        message: `something in the pod changed ${repaired} in the folder of credential "${now.name}", and the sidecar wrote the files anew`,
      },
    silentPort !== undefined &&
      !hasStatedPorts &&
      silentPort.port !== earlier?.report?.silentPort?.port && {
        reason: 'VerifyPortSilent',
        message: silentPortMessage(now.name, silentPort),
      },
    planned !== undefined && !earlier?.willBeReplaced && { reason: 'ReplacementPlanned', message: planned },
  ];
  return contents.flatMap((content) => (content ? { content } : []));
}
