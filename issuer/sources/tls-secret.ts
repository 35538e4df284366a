/** Reads the `kubernetes.io/tls` Secrets that people and other tools write. No message quotes their content. */
import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { InvalidValue } from '../../shared/errors.ts';
import { parseCertificates } from '../../shared/x509/certificate.ts';
import { isIssuedBy } from '../../shared/x509/chain.ts';
import { fromPem, toPem } from '../../shared/x509/pem.ts';
import { fromBase64 } from '../kube/secrets.ts';

export interface TlsMaterial {
  key: KeyObject;
  /** The key's certificate, then its issuers in order, as far as tls.crt and ca.crt hold them. */
  chain: [X509Certificate, ...X509Certificate[]];
  /** From ca.crt. */
  roots: X509Certificate[];
}

export function readTlsSecret(data: Record<string, string> | undefined): TlsMaterial {
  const key = readKey(fromBase64(data?.['tls.key']));
  const certificates = readCertificates(fromBase64(data?.['tls.crt']), 'tls.crt');
  const caText = fromBase64(data?.['ca.crt']);
  const roots = caText.trim() ? readCertificates(caText, 'ca.crt') : [];
  const own = certificates.find((certificate) => certificate.checkPrivateKey(key));
  if (!own) throw new InvalidValue('tls.key does not match any certificate in tls.crt');

  const chain: TlsMaterial['chain'] = [own];
  for (let last = own; !isSelfSigned(last); ) {
    const issued = last;
    const next = [...certificates, ...roots].find(
      (candidate) => !chain.includes(candidate) && isIssuedBy(issued, candidate),
    );
    if (!next) break;
    chain.push(next);
    last = next;
  }
  return { key, chain, roots };
}

export function readCertificates(pem: string, where: string): X509Certificate[] {
  let certificates: X509Certificate[];
  try {
    certificates = parseCertificates(pem);
  } catch {
    throw new InvalidValue(`${where} holds a damaged certificate`);
  }
  if (certificates.length === 0) throw new InvalidValue(`${where} is missing, or holds no PEM certificate`);
  if (certificates.length < pem.split('-----BEGIN CERTIFICATE').length - 1)
    throw new InvalidValue(`${where} holds a certificate that is cut off`);
  return certificates;
}

export function isSelfSigned(certificate: X509Certificate): boolean {
  return certificate.subject === certificate.issuer && certificate.verify(certificate.publicKey);
}

function readKey(pem: string): KeyObject {
  if (/BEGIN ENCRYPTED|Proc-Type: *4,ENCRYPTED/.test(pem)) {
    throw new InvalidValue('tls.key is encrypted: store it without a passphrase (openssl pkey -in KEY)');
  }
  // OpenSSL would trip over a byte order mark or indentation, so the block is written out afresh.
  const label = /-----BEGIN ((?:RSA |EC )?PRIVATE KEY)-----/.exec(pem)?.[1];
  const [der] = label ? fromPem(label, pem) : [];
  if (!label || !der)
    throw new InvalidValue('tls.key is missing, or holds no PEM private key (PKCS#8, PKCS#1 or SEC1)');
  try {
    return createPrivateKey(toPem(label, der));
  } catch {
    throw new InvalidValue('tls.key holds a damaged key');
  }
}
