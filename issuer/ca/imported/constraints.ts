/** What the CAs above a leaf forbid (RFC 5280, 4.2.1.9 to 4.2.1.12). Verifiers reject a leaf that breaks any of it. */
import type { X509Certificate } from 'node:crypto';
import { ipToBytes } from '../../../shared/values/ip.ts';
import { fieldsOf } from '../../../shared/x509/certificate.ts';
import { oneLine } from '../../../shared/x509/chain.ts';
import { bytesOf, childrenOf, type Der, decode, tagOf } from '../../../shared/x509/der.ts';
import { OID, readExtendedUsages, USAGE_OIDS, type Usage } from '../../../shared/x509/profile.ts';
import { formatAttributes, readDistinguishedName } from '../../../shared/x509/subject.ts';

/** A leaf with less time than this would be due again at once. */
export const MIN_LEAF_MS = 5000;

export interface Constraints {
  /** The CA's name, for messages. */
  ca: string;
  /** GeneralNames. */
  permitted: Der[];
  excluded: Der[];
  usages: string[] | undefined;
}

interface NameForm {
  tag: number;
  isWithin(base: Der): boolean;
}

export const ANY_USAGE = '2.5.29.37.0';

/** One entry for each CA that has any. */
export function constraintsOf(issuers: readonly X509Certificate[]): Constraints[] {
  return issuers.flatMap((issuer) => {
    const { extensions } = fieldsOf(issuer);
    const [names, usages] = [extensions.get(OID.nameConstraints), readExtendedUsages(extensions)];
    if (!names && !usages) return [];
    const bases = (tag: number): Der[] =>
      (names ? childrenOf(decode(names)) : [])
        .filter((list) => tagOf(list) === tag)
        .flatMap(childrenOf)
        .flatMap((subtree) => childrenOf(subtree).slice(0, 1));
    return [{ ca: oneLine(issuer.subject), permitted: bases(0), excluded: bases(1), usages }];
  });
}

/** `names` are as `listNames` writes them. */
export function nameConstraintProblem(
  all: readonly Constraints[],
  subject: Der,
  names: readonly string[],
): string | undefined {
  const forms = new Map(names.map((name) => [`the name ${name}`, formOf(name)])).set(
    `the subject ${formatAttributes(readDistinguishedName(subject).flat())}`,
    subjectForm(subject),
  );
  for (const { ca, permitted, excluded } of all) {
    for (const [what, { tag, isWithin }] of forms) {
      const ofForm = (bases: Der[]): Der[] => bases.filter((base) => tagOf(base) === tag);
      const allowed = ofForm(permitted);
      if (ofForm(excluded).some(isWithin) || (allowed.length > 0 && !allowed.some(isWithin)))
        return `the name constraints of the CA ${ca} forbid ${what}`;
    }
  }
  return undefined;
}

export function usageConstraintProblem(all: readonly Constraints[], wanted: readonly Usage[]): string | undefined {
  for (const { ca, usages } of all) {
    if (!usages || usages.includes(ANY_USAGE)) continue;
    const missing = wanted.find((usage) => !usages.includes(USAGE_OIDS[usage]));
    if (missing) return `the extended key usage of the CA ${ca} forbids the usage ${missing}`;
  }
  return undefined;
}

/** `issuers` starts with the CA that signs leaves. */
export function depthProblem(issuers: readonly X509Certificate[]): string | undefined {
  for (const [index, issuer] of issuers.entries()) {
    const constraints = fieldsOf(issuer).extensions.get(OID.basicConstraints);
    const pathLength = constraints && childrenOf(decode(constraints))[1];
    const allowed = pathLength ? Number.parseInt(bytesOf(pathLength).toString('hex'), 16) : Infinity;
    // A CA that only changes its key does not count.
    const below = issuers.slice(0, index).filter((each) => each.subject !== each.issuer).length;
    if (below > allowed)
      return `the CA ${oneLine(issuer.subject)} has the path length ${allowed}, so verifiers reject leaves this far below it`;
  }
  return undefined;
}

function formOf(name: string): NameForm {
  const value = name.slice(name.indexOf(':') + 1);
  if (name.startsWith('IP:')) return { tag: 7, isWithin: (base) => isInRange(ipToBytes(value), bytesOf(base)) };
  if (name.startsWith('DNS:')) return { tag: 2, isWithin: (base) => isInDomain(value, textOf(base)) };
  const host = value.split('/')[2] ?? '';
  // Unlike a DNS constraint, one for URIs covers subdomains only if it starts with a dot.
  return {
    tag: 6,
    isWithin: (base) => (textOf(base).startsWith('.') ? host.endsWith(textOf(base)) : host === textOf(base)),
  };
}

function subjectForm(subject: Der): NameForm {
  const parts = (name: Der | undefined): string[] =>
    readDistinguishedName(name).map((part) => part.map(({ type, value }) => `${type}=${comparable(value)}`).join('+'));
  return { tag: 4, isWithin: (base) => parts(childrenOf(base)[0]).every((part, at) => part === parts(subject)[at]) };
}

/** As OpenSSL compares attributes: whatever their string type, the case of ASCII letters, and runs of spaces. */
function comparable(text: string): string {
  return text
    .trim()
    .replace(/ +/g, ' ')
    .replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

function isInDomain(name: string, domain: string): boolean {
  return domain === '' || name === domain || name.endsWith(domain.startsWith('.') ? domain : `.${domain}`);
}

/** `range` is an address, then its mask. */
function isInRange(address: Buffer, range: Buffer): boolean {
  const size = address.length;
  return (
    range.length === 2 * size &&
    address.every((byte, at) => !((byte ^ range.readUInt8(at)) & range.readUInt8(size + at)))
  );
}

function textOf(value: Der | undefined): string {
  return bytesOf(value).toString('latin1').toLowerCase();
}
