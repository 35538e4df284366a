/** What makes OpenSSL at security level 2, Go or Java reject a chain whose signatures and dates are right. */

import type { X509Certificate } from 'node:crypto';
import { fieldsOf } from '../../../shared/x509/certificate.ts';
import { oneLine } from '../../../shared/x509/chain.ts';
import { bytesOf, childrenOf, type Der, decode, oid, oidOf, tagOf } from '../../../shared/x509/der.ts';
import { OID, readExtendedUsages, USAGE_OIDS } from '../../../shared/x509/profile.ts';
import { ANY_USAGE, constraintsOf } from './constraints.ts';
import { isSelfSigned } from './tls-secret.ts';

type Check = (certificate: X509Certificate, issuer?: X509Certificate) => string | undefined | false;

const RSA = '1.2.840.113549.1.1';
const ECDSA = '1.2.840.10045.4';
const RSA_PSS = `${RSA}.10`;
/** With SHA-256, SHA-384 or SHA-512, and Ed25519. */
const GOOD_SIGNATURES = [
  `${RSA}.11`,
  `${RSA}.12`,
  `${RSA}.13`,
  `${ECDSA}.3.2`,
  `${ECDSA}.3.3`,
  `${ECDSA}.3.4`,
  '1.3.101.112',
];
const OLD_HASHES: Record<string, string> = {
  [`${RSA}.4`]: 'MD5',
  [`${RSA}.5`]: 'SHA-1',
  [`${ECDSA}.1`]: 'SHA-1',
  [`${RSA}.14`]: 'SHA-224',
  [`${ECDSA}.3.1`]: 'SHA-224',
};
/** The length of each hash that RSA-PSS may use. */
const PSS_HASHES: Record<string, number> = {
  '2.16.840.1.101.3.4.2.1': 32,
  '2.16.840.1.101.3.4.2.2': 48,
  '2.16.840.1.101.3.4.2.3': 64,
};
const CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];
const POLICIES = '2.5.29.32';
const POLICY_CONSTRAINTS = '2.5.29.36';
const MAY_BE_CRITICAL: string[] = [
  OID.basicConstraints,
  OID.keyUsage,
  OID.extendedKeyUsage,
  OID.altNames,
  OID.nameConstraints,
  POLICIES,
];
/** E-mail addresses, DNS names, URIs and IP addresses. */
const CONSTRAINTS_OF_GO = [1, 2, 6, 7];

const ofRoots = new WeakMap<X509Certificate, string[]>();

/** `path` starts with the CA that signs leaves. Each sentence names a certificate. */
export function chainWeaknesses(path: readonly X509Certificate[]): string[] {
  const checks = [weakKey, weakSignature, negativeSerial, criticalExtension, constraint, policy, anyUsage, link];
  return path.flatMap((certificate, index) => apply(checks, certificate, path[index + 1]));
}

/** For a further certificate of a trust bundle. */
export function rootWeaknesses(root: X509Certificate): string[] {
  const found = ofRoots.get(root) ?? apply([weakKey, weakSignature], root);
  ofRoots.set(root, found);
  return found;
}

function apply(checks: Check[], certificate: X509Certificate, issuer?: X509Certificate): string[] {
  const named = (problem: string): string => `the certificate ${oneLine(certificate.subject)} ${problem}`;
  try {
    return checks.flatMap((check) => check(certificate, issuer) || []).map(named);
  } catch {
    return [named('is not well-formed DER')];
  }
}

function weakKey(certificate: X509Certificate): ReturnType<Check> {
  const { asymmetricKeyType: type, asymmetricKeyDetails: details } = certificate.publicKey;
  const { modulusLength: size = 0, namedCurve = '' } = details ?? {};
  if (type === 'rsa')
    return size < 2048 ? `has a short RSA key, of ${size} bits` : size > 8192 && `has an RSA key of over 8192 bits`;
  if (type !== 'ec') return type !== 'ed25519' && `has a key of the kind ${type}`;
  const [, parameters] = childrenOf(childrenOf(fieldsOf(certificate).publicKeyInfo)[0]);
  if (parameters?.[0] === 0x30) return 'has explicit curve parameters, in place of the name of its curve';
  return !CURVES.includes(namedCurve) && `has a key on the curve ${namedCurve}`;
}

/** Nobody checks a root's signature on itself. */
function weakSignature(certificate: X509Certificate): ReturnType<Check> {
  if (certificate.subject === certificate.issuer && isSelfSigned(certificate)) return undefined;
  const [algorithm, parameters] = childrenOf(childrenOf(decode(certificate.raw))[1]);
  const id = oidOf(algorithm);
  if (id === RSA_PSS)
    return !isUsualPss(parameters) && 'is signed with RSA-PSS over SHA-1, or with an unusual salt or mask';
  return !GOOD_SIGNATURES.includes(id) && `is signed with ${OLD_HASHES[id] ?? `the algorithm ${id}`}`;
}

/** Go wants one hash for the message and the mask, and a salt of that length. */
function isUsualPss(parameters: Der | undefined): boolean {
  const [hash, mask, salt] = childrenOf(parameters).map((field) => childrenOf(field)[0]);
  if (!hash || !mask || !salt) return false;
  const id = oidOf(childrenOf(hash)[0]);
  return mask.includes(oid(id)) && bytesOf(salt).equals(Buffer.of(PSS_HASHES[id] ?? 0)) && id in PSS_HASHES;
}

function negativeSerial({ serialNumber }: X509Certificate): ReturnType<Check> {
  return serialNumber.startsWith('-') && 'has a negative serial number';
}

function criticalExtension(certificate: X509Certificate): ReturnType<Check> {
  const unknown = criticalIn(certificate).find((id) => !MAY_BE_CRITICAL.includes(id));
  return unknown && `has the critical extension ${unknown}`;
}

function constraint(certificate: X509Certificate): ReturnType<Check> {
  const bases = constraintsOf([certificate]).flatMap(({ permitted, excluded }) => [...permitted, ...excluded]);
  const isUnknown = bases.some((base) => !CONSTRAINTS_OF_GO.includes(tagOf(base) ?? 0));
  const isCritical = criticalIn(certificate).includes(OID.nameConstraints);
  return (
    isUnknown &&
    isCritical &&
    'has a critical name constraint of a kind that Go does not know, such as a directory name'
  );
}

function policy(certificate: X509Certificate): ReturnType<Check> {
  const { extensions } = fieldsOf(certificate);
  const items = (id: string): Der[] => {
    const value = extensions.get(id);
    return value ? childrenOf(decode(value)) : [];
  };
  if (items(POLICY_CONSTRAINTS).some((item) => tagOf(item) === 0))
    return "requires a certificate policy, and podtls's leaves state none";
  const hasQualifier = items(POLICIES).some((item) => childrenOf(item).length > 1);
  return hasQualifier && criticalIn(certificate).includes(POLICIES) && 'has a critical policy with a qualifier';
}

function anyUsage(certificate: X509Certificate): ReturnType<Check> {
  const usages = readExtendedUsages(fieldsOf(certificate).extensions) ?? [];
  const isImplied = usages.includes(ANY_USAGE) && Object.values(USAGE_OIDS).some((usage) => !usages.includes(usage));
  return isImplied && 'has the extended key usage "any", which OpenSSL does not take for serverAuth and clientAuth';
}

function link(certificate: X509Certificate, issuer?: X509Certificate): ReturnType<Check> {
  if (!issuer) return !isSelfSigned(certificate) && 'ends the chain but is no root, and OpenSSL needs the root';
  const [, , name] = bodyOf(certificate).filter((field) => tagOf(field) === undefined);
  return !name?.equals(fieldsOf(issuer).subject) && "spells its issuer's name in other bytes than the issuer does";
}

function criticalIn(certificate: X509Certificate): string[] {
  const wrapper = bodyOf(certificate).find((field) => tagOf(field) === 3);
  const extensions = wrapper ? childrenOf(childrenOf(wrapper)[0]).map(childrenOf) : [];
  return extensions.filter((parts) => parts.length === 3 && bytesOf(parts[1])[0] !== 0).map(([id]) => oidOf(id));
}

function bodyOf({ raw }: X509Certificate): Der[] {
  return childrenOf(childrenOf(decode(raw))[0]);
}
