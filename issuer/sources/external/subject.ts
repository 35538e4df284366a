/** An external signer takes the subject from the CSR, and some change it. */
import type { X509Certificate } from 'node:crypto';
import { sameMembers } from '../../../shared/values/list.ts';
import { fieldsOf } from '../../../shared/x509/certificate.ts';
import { type Attribute, formatAttributes, readDistinguishedName } from '../../../shared/x509/subject.ts';
import type { SigningJob } from '../source.ts';

/**
 * Why an answer must be dropped for its subject. A pod that already runs must keep renewing when its class gains a
 * `spec.subject`, so it gets the certificate and a warning.
 */
export function subjectProblem(leaf: X509Certificate, job: SigningJob, signer: string): string | undefined {
  const { identity, request } = job;
  const found = readDistinguishedName(fieldsOf(leaf).subject).flat();
  if (valuesOf(found, 'CN').some((name) => name !== identity.commonName))
    return 'the certificate has another common name';

  // Order is not compared, since Go's signers sort attributes of one type.
  const wanted = identity.attributes ?? [];
  if (wanted.every(({ type }) => sameMembers(valuesOf(found, type), valuesOf(wanted, type)))) return undefined;

  const difference = `the certificate's subject is "${formatAttributes(found)}", but spec.subject of class ${request.policy.name} asks for "${formatAttributes(wanted)}"`;
  const message = `${difference}: let ${signer} keep the CSR's subject, or take what it changes out of spec.subject`;
  if (!request.renewal) return message;
  request.problems.push({ reason: 'SubjectDiffers', message });
  return undefined;
}

function valuesOf(attributes: readonly Attribute[], type: string): string[] {
  return attributes.filter((each) => each.type === type).map(({ value }) => value);
}
