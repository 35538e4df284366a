import type { X509Certificate } from 'node:crypto';
import { fieldsOf, validityOf } from '../../../shared/x509/certificate.ts';
import { bytesOf, childrenOf, tagOf } from '../../../shared/x509/der.ts';
import { readNames } from '../../../shared/x509/profile.ts';
import { readDistinguishedName } from '../../../shared/x509/subject.ts';
import { constraintsOf, depthProblem } from './constraints.ts';

const DIRECTORY_NAME = 4;
/** The forms of name that a constraint holds as bytes: DNS name, URI and IP range. */
const PLAIN_NAMES = [2, 6, 7];

/**
 * Reads every part of a certificate that the issuer may read later, and throws if one is malformed. OpenSSL opens a
 * certificate without looking into its dates or extensions.
 */
export function checkWellFormed(certificate: X509Certificate): void {
  if (!Object.values(validityOf(certificate)).every(Number.isFinite)) throw new Error('expected two dates');
  const { subject, extensions } = fieldsOf(certificate);
  readDistinguishedName(subject);
  readNames(extensions);
  depthProblem([certificate]);
  for (const base of constraintsOf([certificate]).flatMap(({ permitted, excluded }) => [...permitted, ...excluded])) {
    const tag = tagOf(base) ?? -1;
    if (tag === DIRECTORY_NAME) readDistinguishedName(childrenOf(base)[0]);
    if (PLAIN_NAMES.includes(tag)) bytesOf(base);
  }
}
