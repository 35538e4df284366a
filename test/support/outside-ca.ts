/** Certificates as someone else issues them: made by OpenSSL. */
import { generateKeyPairSync } from 'node:crypto';
import { openssl } from './openssl.ts';

function issue(name: string, extensions: string[], ca?) {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = privateKey.export({ type: 'sec1', format: 'pem' }).toString();
  const request = ['req', '-x509', '-key', 'key', '-days', '1', '-subj', `/CN=${name}`];
  const signer = ca ? ['-CA', 'ca', '-CAkey', 'ca-key'] : [];
  const files = { key, ...(ca && { ca: ca.cert, 'ca-key': ca.key }) };
  return { key, cert: openssl([...request, ...signer, ...extensions.flatMap((each) => ['-addext', each])], files) };
}

export function outsideCa(name = 'Outside CA') {
  const ca = issue(name, ['keyUsage=critical,keyCertSign']);
  return {
    cert: ca.cert,
    /** The `data` of a TLS Secret. `changes` replaces files, as text. */
    secretData(host: string, changes = {}) {
      const { key, cert } = issue(host, ['basicConstraints=CA:FALSE', `subjectAltName=DNS:${host}`], ca);
      const files = Object.entries({ 'tls.crt': cert, 'tls.key': key, 'ca.crt': ca.cert, ...changes });
      return Object.fromEntries(files.map(([file, text]) => [file, Buffer.from(text).toString('base64')]));
    },
  };
}

/** `{ class: 'a' }` gives `{ 'podtls.io/class': 'a' }`. */
export function prefixed(values: Record<string, string>) {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [`podtls.io/${key}`, value]));
}
