/** The files of `podtls.io/system-trust`. The public roots are Mozilla's, as this Node carries them. */

import { rootCertificates } from 'node:tls';
import { SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE } from '../../shared/contract/system-trust.ts';
import { fromPem } from '../../shared/x509/pem.ts';
import { DEFAULT_STORE_PASSWORD, truststore } from './formats/pkcs12.ts';

type Files = { path: string; content: Buffer }[];

/** Making them again for each renewal would grow the sidecar's heap. */
let last: { trust: string; files: Files } | undefined;

export function systemTrustFiles(trust: string): Files {
  if (last?.trust !== trust) last = { trust, files: make(trust) };
  return last.files;
}

function make(trust: string): Files {
  const bundle = `${trust}${rootCertificates.join('\n')}\n`;
  // As bytes, since parsing the public roots would cost the sidecar several MiB.
  const roots = fromPem('CERTIFICATE', bundle).map((raw) => ({ raw }));
  return [
    { path: SYSTEM_BUNDLE, content: Buffer.from(bundle) },
    { path: SYSTEM_TRUSTSTORE, content: truststore(roots, DEFAULT_STORE_PASSWORD) },
  ];
}
