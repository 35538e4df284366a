import { fromPem, toPem } from '../../shared/x509/pem.ts';
import { openssl } from './openssl.ts';

/** A CSR that OpenSSL makes for one subject of an offer, with whatever `options` add to it. */
export function opensslCsr({ commonName, dnsNames, ips, uris }, options = {}) {
  const {
    key = ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'],
    extensions = [],
    moreNames = [],
    moreSubject = '',
    flags = [],
  } = options;
  const names = [
    ...dnsNames.map((name) => `DNS:${name}`),
    ...ips.map((ip) => `IP:${ip}`),
    ...uris.map((uri) => `URI:${uri}`),
    ...moreNames,
  ];
  return openssl([
    ...['req', '-new', '-nodes', '-keyout', 'key', '-newkey', ...key, ...flags],
    ...['-subj', `/CN=${commonName.replaceAll('/', '\\/')}${moreSubject}`],
    ...[`subjectAltName=${names}`, ...extensions].flatMap((text) => ['-addext', text]),
  ]);
}

export function withBadSignature(csr) {
  const [der] = fromPem('CERTIFICATE REQUEST', csr);
  der[der.length - 1] ^= 1;
  return toPem('CERTIFICATE REQUEST', der);
}
