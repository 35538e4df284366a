/** The conditions for certificates that verifiers will reject, and for those that were left out of the trust bundle. */

import type { X509Certificate } from 'node:crypto';
import { unique } from '../../shared/values/list.ts';
import { oneLine } from '../../shared/x509/chain.ts';
import type { Warning } from './source.ts';

const MAX_NAMED = 5;

export function caWarnings(
  where: string,
  { weaknesses, restricted }: { weaknesses: string[]; restricted: X509Certificate[] },
): Warning[] {
  const warnings: Warning[] = [];
  if (weaknesses.length > 0) {
    warnings.push({
      type: 'ChainAccepted',
      reason: 'WeakCertificate',
      message: `in ${where}, ${some(weaknesses)}. OpenSSL, Go or Java will reject what such a CA signs: have it issued anew`,
    });
  }
  if (restricted.length > 0) {
    const names = some(restricted.map(({ subject }) => oneLine(subject)));
    warnings.push({
      type: 'RootsIncluded',
      reason: 'RootRestricted',
      message: `${where} marks ${names} as rejected, or as not trusted, for servers or clients. A bundle has no such marks, so that is left out: remove the certificate, or its marks`,
    });
  }
  return warnings;
}

function some(all: string[]): string {
  const items = unique(all);
  return (
    items.slice(0, MAX_NAMED).join('; ') + (items.length > MAX_NAMED ? `; and ${items.length - MAX_NAMED} more` : '')
  );
}
