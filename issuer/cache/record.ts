/**
 * The record that the issuer keeps on each pod, in an annotation: the evidence for each credential, and the verdict on it.
 * A namespace's editors can change an annotation, so it is read like any other input.
 */
import { z } from 'zod';
import { type AppReport, HOLDING_EVIDENCE, TRUST_CHECK_RESULTS } from '../../shared/contract/app-report.ts';
import { LIMITS } from '../../shared/contract/names.ts';

/** Each reason that the condition can have for a problem, with the status that it gives. The worst come first. */
export const PROBLEM_STATUS = {
  CertificateExpired: 'False',
  RenewalRefused: 'False',
  FilesChanged: 'False',
  RenewalOverdue: 'False',
  ProxyPortTaken: 'False',
  AppUnreachable: 'False',
  ClientsRefused: 'False',
  ConnectFailed: 'False',
  ReloadNeedsShell: 'False',
  KeyUserAssumed: 'False',
  ReloadFailed: 'False',
  EvictionDisabled: 'False',
  EvictionBlocked: 'False',
  ServedCertificateStale: 'False',
  FilesNotReread: 'False',
  CertificateExpiring: 'False',
  TrustStale: 'False',
  VerifyPortSilent: 'Unknown',
  AppNotObserved: 'Unknown',
  NotReported: 'Unknown',
} as const;
export type ProblemReason = keyof typeof PROBLEM_STATUS;
export const PROBLEM_REASONS = Object.keys(PROBLEM_STATUS) as ProblemReason[];

/** Why a pod is not known to trust the newest root. */
export const BEHIND_REASONS = ['NotReported', 'WrittenOnce', 'NotReloaded', 'Rejected', 'RejectedSinceStart'] as const;
export const TRUST_VERDICTS = ['seen', 'stated', 'unknown', ...BEHIND_REASONS] as const;
export type TrustVerdict = (typeof TRUST_VERDICTS)[number];

export interface PodProblem {
  reason: ProblemReason;
  /** It names the credential, the date and the fix. */
  message: string;
}

/** A sidecar of release 0.2.0 reports no certificate. It only names a stale port, and asks for its eviction. */
export interface StoredReport extends AppReport {
  partial?: { stalePort?: number; asksForEviction?: boolean };
}

/** What the replicas have learned about one credential. */
export interface CredentialFacts {
  report?: StoredReport;
  /** When a replica first heard that report. It tells another replica that the one it holds back is older. */
  reportedAt?: number;
  /** Why the issuer does not renew it. `serial` is that of the certificate which the files had at the time. */
  refusal?: { step: 'offer' | 'credential'; code: string; message: string; serial?: string };
  /** The serial for which the sidecar has been asked to try the pod's other ports. */
  tryPorts?: string;
  /** Why the pod, which is due to be replaced for this credential, has not been. */
  evictionBlocked?: string;
}

export interface CredentialRecord extends CredentialFacts {
  name: string;
  class: string;
  /** Whether the app trusts the newest root of the class. */
  trust: TrustVerdict;
  /** podtls will replace the pod before the certificate that the app holds expires. */
  willBeReplaced?: boolean;
  problems: PodProblem[];
}

export interface PodRecord {
  /** A copy of a pod has its annotations, but another UID. */
  uid: string;
  credentials: CredentialRecord[];
}

export const MAX_MESSAGE_LENGTH = 1024;
/** Eight credentials with every problem at once stay below it. */
const MAX_RECORD_LENGTH = 128 * 1024;

const word = z.string().max(253);
const message = z.string().transform((text) => text.slice(0, MAX_MESSAGE_LENGTH));
/** Within the years that a date can be written for. */
const time = z.number().min(0).max(2.5e14);
const port = z.int().min(1).max(65_535);
const certificate = z.object({ serial: word, issuedAt: time, notAfter: time });

const report = z.object({
  certificate: certificate.optional(),
  isFixed: z.boolean().optional(),
  holds: certificate.extend({ evidence: z.enum(HOLDING_EVIDENCE), port: port.optional() }).optional(),
  mayHold: certificate.optional(),
  staleSince: time.optional(),
  rereads: z.enum(['once', 'regularly', 'on-connect']).optional(),
  portsTried: word.optional(),
  silentPort: z.object({ port, cause: word }).optional(),
  reloadFailure: message.optional(),
  repaired: message.optional(),
  writeFailure: message.optional(),
  proxy: z
    .object({ portTaken: message, appUnreachable: message, clientsRefused: message, connectFailed: message })
    .partial()
    .optional(),
  trust: z
    .object({
      bundle: word,
      addedAt: time.optional(),
      reloaded: z.boolean().optional(),
      unread: z.array(word).max(4).optional(),
      read: z.enum(['again', 'never']).optional(),
      // A newer sidecar may know more results.
      check: z.enum(TRUST_CHECK_RESULTS).catch('unknown').optional(),
    })
    .optional(),
  requested: z.object({ request: word, reloaded: z.boolean().optional(), read: z.boolean().optional() }).optional(),
});

export const appReport: z.ZodType<AppReport> = report;

const podRecord: z.ZodType<PodRecord> = z.object({
  uid: word,
  credentials: z
    .array(
      z.object({
        name: word,
        class: word,
        report: report
          .extend({
            partial: z.object({ stalePort: port.optional(), asksForEviction: z.boolean().optional() }).optional(),
          })
          .optional(),
        reportedAt: time.optional(),
        refusal: z
          .object({ step: z.enum(['offer', 'credential']), code: word, message, serial: word.optional() })
          .optional(),
        tryPorts: word.optional(),
        evictionBlocked: message.optional(),
        trust: z.enum(TRUST_VERDICTS),
        willBeReplaced: z.boolean().optional(),
        problems: z.array(z.object({ reason: z.enum(PROBLEM_REASONS), message })).max(PROBLEM_REASONS.length),
      }),
    )
    .max(LIMITS.credentialsPerPod),
});

/** Undefined for a record that is damaged or another pod's. The pod's next poll then has it written anew. */
export function readRecord(text: string | undefined, podUid: string | undefined): PodRecord | undefined {
  if (!text || text.length > MAX_RECORD_LENGTH) return undefined;
  try {
    const record = podRecord.parse(JSON.parse(text));
    return record.uid === podUid ? record : undefined;
  } catch {
    return undefined;
  }
}

export function recordOf({ record }: { record?: PodRecord }, credential: string): CredentialRecord | undefined {
  return record?.credentials.find(({ name }) => name === credential);
}
