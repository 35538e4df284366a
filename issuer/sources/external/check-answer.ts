/** What the two external signers have in common: how we ask, and how we judge the answer. */

import type { X509Certificate } from 'node:crypto';
import type { Condition } from '../../../kube/resources.ts';
import { fromBase64 } from '../../../kube/secrets.ts';
import { MAX_SIGNER_SKEW_MS } from '../../../shared/contract/protocol.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { chainExpiry, fieldsOf, validityOf } from '../../../shared/x509/certificate.ts';
import { chainProblem, leafProblem } from '../../../shared/x509/chain.ts';
import { listNames, readExtendedUsages, USAGE_OIDS } from '../../../shared/x509/profile.ts';
import {
  constraintsOf,
  depthProblem,
  MIN_LEAF_MS,
  nameConstraintProblem,
  usageConstraintProblem,
} from '../../ca/imported/constraints.ts';
import { buildChain, type Chain, chainPem, readCertificates } from '../../ca/imported/tls-secret.ts';
import type { Signed, SigningJob } from '../source.ts';
import { subjectProblem } from './subject.ts';

/** In the words that both APIs use. */
export function usageWords({ usages, csr }: SigningJob): string[] {
  const transport = csr.publicKey.asymmetricKeyType === 'rsa' ? ['key encipherment'] : [];
  return ['digital signature', ...transport, ...usages.map((usage) => `${usage} auth`)];
}

/** Tells an approver whom a request is for. */
export function requestAnnotations({ request: { pod, policy } }: SigningJob): Record<string, string> {
  return { 'podtls.io/pod': `${pod.namespace}/${pod.name}`, 'podtls.io/class': policy.name };
}

export function describeCondition({ reason, message }: Pick<Condition, 'reason' | 'message'>): string {
  // A request's name differs each time, so a message that held it would give each retry a separate Event.
  return (
    [reason, message]
      .filter(Boolean)
      .join(': ')
      .replace(/podtls-[0-9a-f]{24}/g, 'podtls-…') || 'no reason was given'
  );
}

export function decodeAnswer(base64: string, signer: string): X509Certificate[] {
  try {
    return readCertificates(fromBase64(base64), 'it');
  } catch (error) {
    throw error instanceof InvalidValue ? dropped(signer, error.message) : error;
  }
}

export interface Accepted extends Signed {
  /** The leaf, then its issuers up to the root. */
  path: Chain;
}

/** `certificates` is the answer, in any order. */
export function acceptAnswer(
  job: SigningJob,
  certificates: X509Certificate[],
  roots: X509Certificate[],
  signer: string,
  now: number,
): Accepted {
  const leaf = certificates.find(({ ca }) => !ca) ?? certificates[0];
  if (!leaf) throw dropped(signer, 'it holds no certificate');
  const { notBefore, notAfter } = validityOf(leaf);
  const start = notBefore > now && notBefore <= now + MAX_SIGNER_SKEW_MS ? notBefore : now;
  const path = buildChain(leaf, [...certificates, ...roots], start);
  const end = chainExpiry(path);
  const problem =
    leafProblem(leaf, job.csr.publicKey, job.identity) ??
    subjectProblem(leaf, job, signer) ??
    purposeProblem(leaf, job) ??
    chainProblem(path, roots, start) ??
    constraintProblem(path, job) ??
    (end - start <= MIN_LEAF_MS ? `it expires within ${MIN_LEAF_MS / 1000}s` : undefined);
  if (problem) throw dropped(signer, problem);
  if (end < notAfter) {
    job.request.problems.push({
      reason: 'CAExpiring',
      message: `the certificate is cut short, because the CA of ${signer} expires at ${timestamp(end)}: renew that CA`,
    });
  }
  return { path, chain: chainPem(path), serial: leaf.serialNumber, notAfter };
}

/** Few signers check their own CA's constraints. */
function constraintProblem([leaf, ...issuers]: Chain, { identity, usages }: SigningJob): string | undefined {
  const constraints = constraintsOf(issuers);
  return (
    depthProblem(issuers) ??
    nameConstraintProblem(constraints, fieldsOf(leaf).subject, listNames(identity)) ??
    usageConstraintProblem(constraints, usages)
  );
}

function purposeProblem(leaf: X509Certificate, { usages }: SigningJob): string | undefined {
  const extended = readExtendedUsages(fieldsOf(leaf).extensions);
  const missing = extended && usages.find((usage) => !extended.includes(USAGE_OIDS[usage]));
  return missing && `the certificate lacks the usage ${missing}`;
}

function dropped(signer: string, problem: string): Refusal {
  return new Refusal(
    'SignerAnswerInvalid',
    `the answer of ${signer} was dropped, and will be asked for again: ${problem}`,
  );
}
