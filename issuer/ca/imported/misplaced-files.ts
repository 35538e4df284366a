/**
 * Says which file of a Secret is under the wrong key, or in a form that cannot be read there. Tenants' Secrets come
 * here too, so it only looks at how each file begins, or at its PEM labels.
 */

import { InvalidValue } from '../../../shared/values/errors.ts';

interface Look {
  bytes: Buffer;
  /** The file as text. */
  text: string;
  /** Its bytes, if it is DER. */
  der: Buffer | undefined;
}

type Files = Map<string, Look>;

export const PEM_FILES = ['tls.crt', 'tls.key', 'ca.crt'];
export const JAVA_KEYSTORE =
  'is a Java keystore (JKS or JCEKS): convert it with keytool -importkeystore -deststoretype pkcs12';

/** A sequence whose first member is the version: 3 for PKCS#12, and 0 or 1 for a private key. */
const DER_VERSION = /^30(?:[0-7].|80|81..|82....|83......)0201(..)/;

/** For the Secret of a CA that needs its key. Throws InvalidValue if a file is there, but under the wrong key. */
export function checkCaPlacement(data: Record<string, string>): void {
  const files = lookAt(data);
  if (files.has('tls.p12')) return;
  const store = !hasKey(files.get('tls.key')) && ['tls.crt', 'tls.key'].find((name) => isPkcs12(files.get(name)));
  const problem = store
    ? `${store} is a PKCS#12 file: store it under the key tls.p12, and leave tls.crt and tls.key empty`
    : misplacedKey(files);
  if (problem) throw new InvalidValue(problem);
}

/** The same for a tenant's Secret, which is read as PEM alone. */
export function checkPemPlacement(data: Record<string, string>): void {
  const files = lookAt(data);
  const problem = storeAmong(files, PEM_FILES) ?? misplacedKey(files) ?? storeAmong(files, files.keys());
  if (problem) throw new InvalidValue(problem);
}

/** JKS and JCEKS each begin with four bytes of their own. */
export function isJavaKeystore(bytes: Buffer | undefined): boolean {
  return ['feedfeed', 'cececece'].includes(bytes?.toString('hex', 0, 4) ?? '');
}

/** Binary, or base64 without the lines that PEM puts around it. */
export function derIn(bytes: Buffer): Buffer | undefined {
  const text = textOf(bytes);
  const content = /^[A-Za-z0-9+/=\s]+$/.test(text) ? Buffer.from(text, 'base64') : bytes;
  return content[0] === 0x30 && !text.includes('-----BEGIN') ? content : undefined;
}

/** Windows PowerShell writes UTF-16. */
export function textOf(bytes: Buffer): string {
  const isBigEndian = bytes[0] === 0xfe && bytes[1] === 0xff && bytes.length % 2 === 0;
  const ordered = isBigEndian ? Buffer.from(bytes).swap16() : bytes;
  return ordered.toString(ordered[0] === 0xff && ordered[1] === 0xfe ? 'utf16le' : 'utf8').replace(/^\ufeff/, '');
}

function lookAt(data: Record<string, string>): Files {
  const files: Files = new Map();
  for (const [name, content] of Object.entries(data)) {
    const bytes = Buffer.from(content, 'base64');
    if (name !== 'password' && bytes.toString().trim())
      files.set(name, { bytes, text: textOf(bytes), der: derIn(bytes) });
  }
  return files;
}

/** Undefined if the key and the certificates are where they belong, or are nowhere. */
function misplacedKey(files: Files): string | undefined {
  const keyFile = files.get('tls.key');
  const inOneFile = (name: string): string =>
    `${name} holds both the key and the chain: store that file twice, under tls.crt and tls.key`;
  if (hasKey(keyFile)) return !files.has('tls.crt') && hasCertificate(keyFile) ? inOneFile('tls.key') : undefined;

  const withKey = [...files.keys()].find((name) => hasKey(files.get(name)));
  if (!withKey) return undefined;
  if (hasCertificate(files.get(withKey))) return inOneFile(withKey);
  if (withKey === 'tls.crt' && keyFile) return 'tls.crt holds the private key, and tls.key does not: swap the two';
  return `the private key is under ${withKey}: store it under tls.key, and its certificate under tls.crt`;
}

function storeAmong(files: Files, names: Iterable<string>): string | undefined {
  const toPem = 'to PEM with openssl pkcs12 -nodes. The key goes under tls.key, and its chain under tls.crt';
  for (const name of names) {
    if (isJavaKeystore(files.get(name)?.bytes)) return `${name} ${JAVA_KEYSTORE}, and then ${toPem}`;
    if (isPkcs12(files.get(name))) return `${name} is a PKCS#12 file: convert it ${toPem}`;
  }
  return undefined;
}

function isPkcs12(file: Look | undefined): boolean {
  return versionOf(file) === '03';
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
