/** The files of `podtls.io/system-trust`. The public roots are Mozilla's, as this Node carries them. */

import { rootCertificates } from 'node:tls';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE, SYSTEM_WGETRC } from '../../shared/contract/system-trust.ts';
import { fromPem } from '../../shared/x509/pem.ts';
import { DEFAULT_STORE_PASSWORD, truststore } from './formats/pkcs12.ts';

type Files = { path: string; content: Buffer }[];

/** Making them again for each renewal would grow the sidecar's heap. */
let last: { trust: string; files: Files } | undefined;

export function systemTrustFiles(trust: string): Files {
  if (last?.trust !== trust) last = { trust, files: make(trust) };
  return last.files;
}

export function wgetSettings({ mountPath }: CredentialConfig): Files {
  return mountPath
    ? [{ path: SYSTEM_WGETRC, content: Buffer.from(`ca_certificate = ${mountPath}/${SYSTEM_BUNDLE}\n`) }]
    : [];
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
