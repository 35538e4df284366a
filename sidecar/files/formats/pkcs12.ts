/** PKCS#12 stores (RFC 7292). node-forge's writer would not do: it handles only RSA, and Java sees its truststores as empty. */

import {
  createHash,
  createHmac,
  createPrivateKey,
  type KeyObject,
  randomBytes,
  type X509Certificate,
} from 'node:crypto';
import { parseCertificates } from '../../../shared/x509/certificate.ts';
import {
  bmp,
  type Der,
  decode,
  explicit,
  integer,
  NULL,
  octets,
  oid,
  sequence,
  set,
} from '../../../shared/x509/der.ts';
import type { FileFormat } from './format.ts';

const OID = {
  data: '1.2.840.113549.1.7.1',
  shroudedKeyBag: '1.2.840.113549.1.12.10.1.2',
  certBag: '1.2.840.113549.1.12.10.1.3',
  x509Certificate: '1.2.840.113549.1.9.22.1',
  friendlyName: '1.2.840.113549.1.9.20',
  localKeyId: '1.2.840.113549.1.9.21',
  javaTrustedUsage: '2.16.840.1.113894.746875.1.1',
  anyExtendedKeyUsage: '2.5.29.37.0',
  sha256: '2.16.840.1.101.3.4.2.1',
} as const;

export const DEFAULT_STORE_PASSWORD = 'changeit';
const MAC_ITERATIONS = 2048;
const DEFAULT_ALIAS = 'tls';

export const pkcs12: FileFormat = {
  trust: (roots, password) => [
    { name: 'truststore.p12', content: truststore(parseCertificates(roots), password), secret: false },
  ],
  pair: ({ key, chain }, password, alias) => [
    {
      name: 'keystore.p12',
      content: keystore(createPrivateKey(key), parseCertificates(chain), password, alias),
      secret: true,
    },
  ],
};

/** The key is encrypted with PBES2: PBKDF2, HMAC-SHA-256 and AES-256-CBC. Certificates are public, and are not. */
export function keystore(key: KeyObject, chain: X509Certificate[], password: string, alias = DEFAULT_ALIAS): Buffer {
  const encrypted = key.export({ type: 'pkcs8', format: 'der', cipher: 'aes-256-cbc', passphrase: password });
  const entry = set(attribute(OID.localKeyId, octets(Buffer.of(1))), attribute(OID.friendlyName, bmp(alias)));
  const certificates = chain.map((certificate, index) => certificateBag(certificate, ...(index === 0 ? [entry] : [])));
  return store([sequence(oid(OID.shroudedKeyBag), explicit(0, decode(encrypted)), entry), ...certificates], password);
}

/** Java trusts only a bag with its own attribute, and keeps one entry for each alias, which holds the root's ID. */
export function truststore(roots: { raw: Buffer }[], password: string): Buffer {
  const trusted = attribute(OID.javaTrustedUsage, oid(OID.anyExtendedKeyUsage));
  const bags = roots.map((root) => {
    const alias = `ca-${createHash('sha256').update(root.raw).digest('hex').slice(0, 16)}`;
    return certificateBag(root, set(trusted, attribute(OID.friendlyName, bmp(alias))));
  });
  return store(bags, password);
}

function certificateBag({ raw }: { raw: Buffer }, ...attributes: Der[]): Der {
  return sequence(
    oid(OID.certBag),
    explicit(0, sequence(oid(OID.x509Certificate), explicit(0, octets(raw)))),
    ...attributes,
  );
}

function attribute(id: string, value: Der): Der {
  return sequence(oid(id), set(value));
}

function data(content: Buffer): Der {
  return sequence(oid(OID.data), explicit(0, octets(content)));
}

function store(bags: Der[], password: string): Buffer {
  const contents = sequence(data(sequence(...bags)));
  const salt = randomBytes(16);
  const mac = createHmac('sha256', macKey(password, salt)).update(contents).digest();
  const macData = sequence(
    sequence(sequence(oid(OID.sha256), NULL), octets(mac)),
    octets(salt),
    integer(MAC_ITERATIONS),
  );
  return sequence(integer(3), data(contents), macData);
}

/** RFC 7292, appendix B.2, for a key of one SHA-256 output. Java 17 knows no newer MAC. */
function macKey(password: string, salt: Buffer): Buffer {
  const wholeBlocks = (bytes: Buffer): Buffer => Buffer.alloc(64 * Math.ceil(bytes.length / 64), bytes);
  const secret = Buffer.from(`${password}\0`, 'utf16le').swap16();
  let digest = Buffer.concat([Buffer.alloc(64, 3), wholeBlocks(salt), wholeBlocks(secret)]);
  for (let round = 0; round < MAC_ITERATIONS; round++) digest = createHash('sha256').update(digest).digest();
  return digest;
}
