/** Makes certificates: self-signed roots, and leaves under any CA. */
import { hash, type KeyObject, type KeyPairKeyObjectResult, randomBytes, type X509Certificate } from 'node:crypto';
import { fieldsOf, type Validity } from './certificate.ts';
import {
  bigInteger,
  bitsOf,
  bytesOf,
  childrenOf,
  type Der,
  decode,
  explicit,
  implicit,
  integer,
  octets,
  sequence,
  TRUE,
  time,
} from './der.ts';
import { type DerSigner, derSigner, publicKeyInfo, type RemoteSigner } from './keys.ts';
import { toPem } from './pem.ts';
import { extension, type Identity, KEY_USAGE, keyUsageExtension, leafExtensions, OID, type Usage } from './profile.ts';
import { distinguishedName } from './subject.ts';

/** A CA, ready to sign. */
export interface Authority<Signer = DerSigner> {
  name: Der;
  keyIdExtension: Der;
  signer: Signer;
}

export interface Leaf extends Validity {
  identity: Identity;
  usages: readonly Usage[];
  publicKeyInfo: Der;
  keyType: string | undefined;
}

export interface SignedCertificate {
  pem: string;
  /** In upper-case hex, as OpenSSL prints it. */
  serial: string;
}

/** A certificate before it is signed. */
interface Draft {
  body: Der;
  serial: string;
}

const VERSION_3 = explicit(0, integer(2));
const SERIAL_BYTES = 16;

export function openAuthority(certificate: X509Certificate, key: KeyObject): Authority {
  return authorityOf(certificate, derSigner(key));
}

/** Takes the name and key identifier from the CA's own bytes: verifiers compare them, and CAs derive them variously. */
export function authorityOf<Signer>(certificate: X509Certificate, signer: Signer): Authority<Signer> {
  const fields = fieldsOf(certificate);
  const stated = fields.extensions.get(OID.subjectKeyId);
  return authority(fields.subject, stated ? bytesOf(decode(stated)) : keyIdOf(fields.publicKeyInfo), signer);
}

export function signLeaf(ca: Authority, leaf: Leaf, random: Buffer = randomBytes(SERIAL_BYTES)): SignedCertificate {
  const { body, serial } = draftLeaf(ca, leaf, random);
  return { pem: toPem('CERTIFICATE', ca.signer.sign(body)), serial };
}

export async function signLeafRemotely(ca: Authority<RemoteSigner>, leaf: Leaf): Promise<SignedCertificate> {
  const { body, serial } = draftLeaf(ca, leaf, randomBytes(SERIAL_BYTES));
  return { pem: toPem('CERTIFICATE', await ca.signer.sign(body)), serial };
}

export function createRoot(keys: KeyPairKeyObjectResult, commonName: string, validity: Validity): string {
  const info = publicKeyInfo(keys.publicKey);
  const self = authority(distinguishedName({ commonName }), keyIdOf(info), derSigner(keys.privateKey));
  const extensions = [
    extension(OID.basicConstraints, sequence(TRUE, integer(0)), true),
    keyUsageExtension(KEY_USAGE.keyCertSign | KEY_USAGE.crlSign),
  ];
  const { body } = draftCertificate(self, self.name, info, validity, extensions, randomBytes(SERIAL_BYTES));
  return toPem('CERTIFICATE', self.signer.sign(body));
}

function authority<Signer>(name: Der, keyId: Buffer, signer: Signer): Authority<Signer> {
  return { name, keyIdExtension: extension(OID.authorityKeyId, sequence(implicit(0, keyId))), signer };
}

function draftLeaf(ca: Authority<{ algorithm: Der }>, leaf: Leaf, random: Buffer): Draft {
  const extensions = leafExtensions(leaf.identity, leaf.usages, leaf.keyType);
  return draftCertificate(ca, distinguishedName(leaf.identity), leaf.publicKeyInfo, leaf, extensions, random);
}

function draftCertificate(
  ca: Authority<{ algorithm: Der }>,
  subject: Der,
  info: Der,
  { notBefore, notAfter }: Validity,
  extensions: Der[],
  random: Buffer,
): Draft {
  const serial = Buffer.from(random);
  // A first byte from 0x40 to 0x7f makes the integer positive and its encoding minimal, whatever follows.
  serial.writeUInt8((serial.readUInt8() & 0x3f) | 0x40);
  const body = sequence(
    VERSION_3,
    bigInteger(serial),
    ca.signer.algorithm,
    ca.name,
    sequence(time(notBefore), time(notAfter)),
    subject,
    info,
    explicit(3, sequence(...extensions, extension(OID.subjectKeyId, octets(keyIdOf(info))), ca.keyIdExtension)),
  );
  return { body, serial: serial.toString('hex').toUpperCase() };
}

/** RFC 7093, method 1. */
function keyIdOf(info: Der): Buffer {
  return Buffer.from(hash('sha256', bitsOf(childrenOf(info)[1])).slice(0, 40), 'hex');
}
