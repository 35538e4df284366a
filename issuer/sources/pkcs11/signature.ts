/** Between X.509's signatures and PKCS#11's. We hash, because many tokens lack the mechanisms that hash and sign. */
import { createHash, type KeyObject } from 'node:crypto';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { bigInteger, bits, type Der, NULL, octets, oid, sequence } from '../../../shared/x509/der.ts';
import { type RemoteSigner, signatureAlgorithmFor } from '../../../shared/x509/keys.ts';
import type { Mechanism } from './messages.ts';

export type RawSign = (mechanism: Mechanism, data: Buffer) => Promise<Buffer>;

/** RSA keys always sign with SHA-256. */
const SHA256 = sequence(oid('2.16.840.1.101.3.4.2.1'), NULL);

/** Throws InvalidValue for a kind of key that we cannot use in a token. */
export function tokenSigner(publicKey: KeyObject, sign: RawSign): RemoteSigner {
  const { algorithm, hash } = signatureAlgorithmFor(publicKey);
  if (!hash) throw new InvalidValue("the CA's key is Ed25519: in a token, use RSA or ECDSA");
  return {
    algorithm,
    async sign(body) {
      const digest = createHash(hash).update(body).digest();
      const signature =
        publicKey.asymmetricKeyType === 'rsa'
          ? await sign('CKM_RSA_PKCS', sequence(SHA256, octets(digest)))
          : ecdsaToDer(await sign('CKM_ECDSA', digest));
      return sequence(body, algorithm, bits(signature));
    },
  };
}

/** A token gives the two numbers one after the other, each padded to the same length. */
export function ecdsaToDer(raw: Buffer): Der {
  const half = raw.length >> 1;
  return sequence(unsigned(raw.subarray(0, half)), unsigned(raw.subarray(half)));
}

function unsigned(bytes: Buffer): Der {
  const padded = Buffer.concat([Buffer.of(0), bytes]);
  let start = 0;
  while (padded[start] === 0 && (padded[start + 1] ?? 0x80) < 0x80) start++;
  return bigInteger(padded.subarray(start));
}
