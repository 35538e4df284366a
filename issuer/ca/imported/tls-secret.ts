/** Reads the `kubernetes.io/tls` Secrets that people and other tools write. No message quotes their content. */

import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { fromBase64 } from '../../../kube/secrets.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { bundlePem, isSignedWithKeyOf, parseCertificates, validityOf } from '../../../shared/x509/certificate.ts';
import { datesProblem, isIssuedBy } from '../../../shared/x509/chain.ts';
import { fromPem, toPem } from '../../../shared/x509/pem.ts';
import { restrictedIn, withoutRestricted } from './trust-marks.ts';
import { checkWellFormed } from './well-formed.ts';

export type Chain = [X509Certificate, ...X509Certificate[]];

export interface TlsMaterial {
  key: KeyObject;
  /** The key's certificate, then its issuers in order, as far as tls.crt and ca.crt hold them. */
  chain: Chain;
  /** From ca.crt. */
  roots: X509Certificate[];
}

export interface Bundle {
  certificates: X509Certificate[];
  /** Left out, because the file marks them as not trusted. */
  restricted: X509Certificate[];
}

/** Tenants' Secrets come here too, and each step searches all of their certificates. */
const MAX_CHAIN = 10;
const NO_PEM = 'is missing, or holds no PEM';

export function readTlsSecret(data: Record<string, string> | undefined, now = Date.now()): TlsMaterial {
  const key = readKey(fromBase64(data?.['tls.key']));
  const { certificates, roots } = readBundles(data);
  const own = bestFirst(certificates, now).find((certificate) => certificate.checkPrivateKey(key));
  if (!own) throw new InvalidValue('tls.key does not match any certificate in tls.crt');
  return { key, chain: buildChain(own, [...certificates, ...roots], now), roots };
}

/** With no key to go by, the chain starts at the certificate of tls.crt that has issued no other there. */
export function readKeylessSecret(data: Record<string, string> | undefined, now: number): Omit<TlsMaterial, 'key'> {
  const { certificates, roots } = readBundles(data);
  const own = bestFirst(certificates, now).find((issuer) =>
    certificates.every((other) => other.subject === issuer.subject || !isIssuedBy(other, issuer)),
  );
  if (!own) throw new InvalidValue('the certificates in tls.crt have issued each other: keep one chain');
  return { chain: buildChain(own, [...certificates, ...roots], now), roots };
}

function readBundles(data: Record<string, string> | undefined): Record<'certificates' | 'roots', X509Certificate[]> {
  const certificates = readCertificates(fromBase64(data?.['tls.crt']), 'tls.crt');
  const caText = fromBase64(data?.['ca.crt']);
  return { certificates, roots: caText.trim() ? readCertificates(caText, 'ca.crt') : [] };
}

/** `first`, then its issuers in order, as far as `pool` holds them. */
export function buildChain(first: X509Certificate, pool: readonly X509Certificate[], now: number): Chain {
  const candidates = bestFirst(pool, now);
  const chain: Chain = [first];
  for (let last = first; !isSelfSigned(last) && chain.length < MAX_CHAIN; ) {
    const issued = last;
    const next = candidates.find(
      (candidate) => !chain.some(({ raw }) => raw.equals(candidate.raw)) && isIssuedBy(issued, candidate),
    );
    if (!next) break;
    chain.push(next);
    last = next;
  }
  return chain;
}

/** As a server sends it: the leaf, even a self-signed one, then its issuers without the root. */
export function chainPem([leaf, ...issuers]: Chain): string {
  return bundlePem([leaf, ...issuers.filter((each) => !isSelfSigned(each))]);
}

/** A bundle often keeps the certificate from before a renewal, or a cross-signed twin of a root, with the same key. */
function bestFirst(certificates: readonly X509Certificate[], now: number): X509Certificate[] {
  const rank = (each: X509Certificate): number => (datesProblem(each, now) ? 2 : Number(each.subject !== each.issuer));
  return certificates.toSorted((a, b) => rank(a) - rank(b) || validityOf(b).notAfter - validityOf(a).notAfter);
}

/** Leaves out the certificates that the file marks as not trusted. */
export function readCertificates(pem: string, where: string): X509Certificate[] {
  const { certificates } = readBundle(pem, where);
  if (certificates.length === 0)
    throw new InvalidValue(`${where} marks every certificate as not trusted for servers or clients`);
  return certificates;
}

export function readBundle(pem: string, where: string): Bundle {
  let certificates: X509Certificate[];
  try {
    certificates = parseCertificates(pem);
    certificates.forEach(checkWellFormed);
  } catch {
    throw new InvalidValue(`${where} holds a damaged certificate`);
  }
  const marks = ['BEGIN', 'END'].map((mark) => pem.split(new RegExp(`${mark} (?:TRUSTED )?CERTIFICATE-`)).length - 1);
  if (certificates.length < Math.max(...marks))
    throw new InvalidValue(`${where} holds a certificate that is cut off, or has stray text in it`);
  if (certificates.length === 0) throw new InvalidValue(`${where} ${NO_PEM} certificate${formHint(pem)}`);
  const restricted = restrictedIn(pem);
  return { certificates: withoutRestricted(certificates, restricted), restricted };
}

export function isSelfSigned(certificate: X509Certificate): boolean {
  return certificate.subject === certificate.issuer && isSignedWithKeyOf(certificate, certificate);
}

function readKey(pem: string): KeyObject {
  if (/BEGIN ENCRYPTED|Proc-Type: *4,ENCRYPTED/.test(pem)) {
    throw new InvalidValue('tls.key is encrypted: store it without a passphrase (openssl pkey -in KEY)');
  }
  // OpenSSL would trip over a byte order mark or indentation, so the block is written out afresh.
  const label = /-----BEGIN ((?:RSA |EC )?PRIVATE KEY)-----/.exec(pem)?.[1];
  const [der] = label ? fromPem(label, pem) : [];
  if (!label || !der) throw new InvalidValue(`tls.key ${NO_PEM} private key (PKCS#8, PKCS#1 or SEC1)${formHint(pem)}`);
  try {
    return createPrivateKey(toPem(label, der));
  } catch {
    throw new InvalidValue('tls.key holds a damaged key');
  }
}

function formHint(text: string): string {
  if (text.includes('\0')) return ': it is binary or UTF-16, so convert it to PEM in UTF-8';
  return fromBase64(text).includes('-----BEGIN') ? ': it is base64-encoded once too often' : '';
}
