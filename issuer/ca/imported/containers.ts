/**
 * Takes certificates and keys out of PKCS#7 and PKCS#12, with node-forge. Only admins' files come here, never a tenant's.
 * node-forge knows only RSA keys, so what it finds is handed on as DER, for node:crypto to read.
 */

import forge from 'node-forge';
import { InvalidValue, messageOf } from '../../../shared/values/errors.ts';
import { bits, childrenOf, sequence, tagOf } from '../../../shared/x509/der.ts';

type Asn1 = forge.asn1.Asn1;

export interface Contents {
  certificates: Buffer[];
  /** PKCS#8. */
  keys: Buffer[];
}

const { asn1, pki } = forge;
/** The library has these, and its typings lack them. */
const untyped = forge as unknown as {
  asn1: {
    fromDer(bytes: forge.util.ByteStringBuffer, options: { parseAllBytes: boolean }): Asn1;
    validate(value: Asn1 | undefined, validator: unknown, capture: object): boolean;
  };
  pkcs7: { asn1: { signedDataValidator: unknown } };
};

/**
 * Reads certificates, PKCS#7 or PKCS#12 in DER or BER, also several in a row. `passwords` are tried in turn.
 * Throws InvalidValue, whose message follows the file's name.
 */
export function unpack(bytes: Buffer, passwords: readonly string[]): Contents {
  const input = forge.util.createBuffer(bytes.toString('binary'));
  const found: Contents = { certificates: [], keys: [] };
  try {
    // An editor may have added a line break.
    while (input.bytes().trim()) {
      const start = bytes.length - input.length();
      const value = untyped.asn1.fromDer(input, { parseAllBytes: false });
      const { certificates, keys } = contentsOf(value, bytes.subarray(start, bytes.length - input.length()), passwords);
      found.certificates.push(...certificates);
      found.keys.push(...keys);
    }
  } catch (error) {
    throw error instanceof InvalidValue ? error : new InvalidValue('is damaged or cut off');
  }
  return found;
}

function contentsOf(value: Asn1, bytes: Buffer, passwords: readonly string[]): Contents {
  const [first, second] = value.value as Asn1[];
  if (first?.type === asn1.Type.OID) return { certificates: readPkcs7(second?.value[0] as Asn1 | undefined), keys: [] };
  if (first?.type === asn1.Type.INTEGER && first.value === '\x03') return readPkcs12(value, passwords);
  return { certificates: [bytes], keys: [] };
}

/** `messageFromAsn1` would refuse a chain that holds an EC certificate. */
function readPkcs7(signedData: Asn1 | undefined): Buffer[] {
  const capture: { certificates?: Asn1 } = {};
  if (!untyped.asn1.validate(signedData, untyped.pkcs7.asn1.signedDataValidator, capture))
    throw new InvalidValue('is PKCS#7, but no chain of certificates');
  return ((capture.certificates?.value ?? []) as Asn1[]).map(derOf);
}

function readPkcs12(pfx: Asn1, passwords: readonly string[]): Contents {
  for (const password of passwords) {
    try {
      const bags = openPkcs12(pfx, password).safeContents.flatMap(({ safeBags }) => safeBags);
      return {
        certificates: bags.filter(({ type }) => type === pki.oids.certBag).map(certificateOf),
        keys: bags.filter(({ type }) => type !== pki.oids.certBag).map(keyOf),
      };
    } catch (error) {
      if (/unsupported|iteration count|only PKCS#12/i.test(messageOf(error))) {
        throw new InvalidValue(
          `is a kind of PKCS#12 that podtls cannot open (${messageOf(error)}): export it again with AES or 3DES, or as PEM`,
        );
      }
    }
  }
  throw new InvalidValue('does not open with this password: put the right password under the key "password"');
}

function openPkcs12(pfx: Asn1, password: string): forge.pkcs12.Pkcs12Pfx {
  try {
    return forge.pkcs12.pkcs12FromAsn1(pfx, password);
  } catch (error) {
    const utf8 = forge.util.encodeUtf8(password);
    if (utf8 === password || messageOf(error).includes('MAC')) throw error;
    // The MAC, which has just passed, takes the password in UTF-16. AES takes it in UTF-8, which node-forge overlooks.
    return forge.pkcs12.pkcs12FromAsn1({ ...pfx, value: pfx.value.slice(0, 2) }, utf8);
  }
}

/** `certificateToAsn1` would spoil the algorithm of an RSA certificate that an EC key has signed. */
function certificateOf({ cert, asn1: unread }: forge.pkcs12.Bag): Buffer {
  if (!cert) return derOf(unread);
  const body = derOf(cert.tbsCertificate);
  const [, algorithm = Buffer.alloc(0)] = childrenOf(body).filter((field) => tagOf(field) === undefined);
  return sequence(body, algorithm, bits(Buffer.from(cert.signature, 'binary')));
}

function keyOf({ key, asn1: unread }: forge.pkcs12.Bag): Buffer {
  return derOf(key ? pki.wrapRsaPrivateKey(pki.privateKeyToAsn1(key)) : unread);
}

function derOf(value: Asn1): Buffer {
  return Buffer.from(asn1.toDer(value).getBytes(), 'binary');
}
