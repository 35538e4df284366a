/** Says which of a CA's files is under the wrong key of its Secret. It only looks at how each file begins, or at its PEM labels. */

export interface Look {
  /** The file as text. */
  text: string;
  /** Its bytes, if it is DER. */
  der: Buffer | undefined;
}

/** A sequence whose first member is the version: 3 for PKCS#12, and 0 or 1 for a private key. */
const DER_VERSION = /^30(?:[0-7].|80|81..|82....|83......)0201(..)/;

/** Undefined if the key and the certificates are where they belong, or are nowhere. */
export function misplacement(files: Record<string, Look>): string | undefined {
  if (files['tls.p12']) return undefined;
  const [keyFile, chainFile] = [files['tls.key'], files['tls.crt']];
  const inOneFile = (name: string): string =>
    `${name} holds both the key and the chain: store that file twice, under tls.crt and tls.key`;
  if (hasKey(keyFile)) return !chainFile && hasCertificate(keyFile) ? inOneFile('tls.key') : undefined;

  const store = ['tls.crt', 'tls.key'].find((name) => versionOf(files[name]) === '03');
  if (store) return `${store} is a PKCS#12 file: store it under the key tls.p12, and leave tls.crt and tls.key empty`;
  const withKey = Object.keys(files).find((name) => hasKey(files[name]));
  if (!withKey) return undefined;
  if (hasCertificate(files[withKey])) return inOneFile(withKey);
  if (withKey === 'tls.crt' && keyFile) return 'tls.crt holds the private key, and tls.key does not: swap the two';
  return `the private key is under ${withKey}: store it under tls.key, and its certificate under tls.crt`;
}

/** JKS and JCEKS each begin with four bytes of their own. */
export function isJavaKeystore(bytes: Buffer): boolean {
  return ['feedfeed', 'cececece'].includes(bytes.toString('hex', 0, 4));
}

function hasKey(file: Look | undefined): boolean {
  return /-----BEGIN [A-Z ]*PRIVATE KEY-----/.test(file?.text ?? '') || ['00', '01'].includes(versionOf(file) ?? '');
}

function hasCertificate(file: Look | undefined): boolean {
  return /-----BEGIN (?:TRUSTED )?CERTIFICATE-----/.test(file?.text ?? '');
}

function versionOf(file: Look | undefined): string | undefined {
  return DER_VERSION.exec(file?.der?.toString('hex', 0, 8) ?? '')?.[1];
}
