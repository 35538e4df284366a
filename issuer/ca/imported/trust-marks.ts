/** OpenSSL's `TRUSTED CERTIFICATE`: a certificate, then the purposes for which it is trusted or rejected. */

import { X509Certificate } from 'node:crypto';
import { childrenOf, oidOf, sequence, tagOf } from '../../../shared/x509/der.ts';
import { fromPem } from '../../../shared/x509/pem.ts';
import { USAGE_OIDS } from '../../../shared/x509/profile.ts';
import { ANY_USAGE } from './constraints.ts';

const SEQUENCE_TAG = 0x30;

/** Those that are not trusted for both servers and clients. A bundle has no marks, and serves both purposes. */
export function restrictedIn(pem: string): X509Certificate[] {
  return fromPem('TRUSTED CERTIFICATE', pem)
    .filter(isRestricted)
    .map((der) => new X509Certificate(der));
}

/** A trust mark applies even if the file also holds the same certificate without a mark. */
export function withoutRestricted(all: X509Certificate[], restricted: X509Certificate[]): X509Certificate[] {
  return all.filter(({ raw }) => !restricted.some((each) => each.raw.equals(raw)));
}

function isRestricted(der: Buffer): boolean {
  try {
    const [, marks] = childrenOf(sequence(der));
    const parts = marks ? childrenOf(marks) : [];
    const [trusted, rejected] = [
      parts.find((part) => part[0] === SEQUENCE_TAG),
      parts.find((part) => tagOf(part) === 0),
    ].map((list) => list && childrenOf(list).map(oidOf));
    const covers = (list: string[] | undefined, usage: string): boolean | undefined =>
      list?.some((each) => each === usage || each === ANY_USAGE);
    return Object.values(USAGE_OIDS).some((usage) => covers(rejected, usage) || covers(trusted, usage) === false);
  } catch {
    return true;
  }
}
