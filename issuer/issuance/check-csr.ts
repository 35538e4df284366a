/** A CSR must ask for exactly what was granted, because an external signer copies whatever it finds there. */

import type { CredentialCall, Grant, Subject } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { messageOf, quote } from '../../shared/values/errors.ts';
import { sameMembers } from '../../shared/values/list.ts';
import { namesProblem } from '../../shared/x509/chain.ts';
import { type Csr, parseCsr } from '../../shared/x509/csr.ts';
import { bitsOf, childrenOf, decode, FALSE } from '../../shared/x509/der.ts';
import { isStrongKey, STRONG_KEYS, verifyDer } from '../../shared/x509/keys.ts';
import {
  type Identity,
  KEY_USAGE,
  OID,
  readExtendedUsages,
  readNames,
  USAGE_OIDS,
  type Usage,
} from '../../shared/x509/profile.ts';
import { attributesOf, formatAttributes, sameAttributes } from '../../shared/x509/subject.ts';

const ALLOWED_EXTENSIONS: string[] = [OID.altNames, OID.basicConstraints, OID.keyUsage, OID.extendedKeyUsage];
const LEAF_KEY_USAGES = KEY_USAGE.digitalSignature | KEY_USAGE.keyEncipherment;

export interface CheckedCsr {
  csr: Csr;
  subject: Subject;
}

/** Empty for a grant whose key is not made in the pod. */
export function checkCsrs(grant: Grant, csrs: CredentialCall['csrs'] = []): CheckedCsr[] {
  if (grant.kind !== 'certificates') return [];
  if (csrs.length === 0 || new Set(csrs.map(({ host }) => host)).size < csrs.length) {
    throw new Refusal('MalformedRequest', 'csrs must hold one CSR for the pod, or one for each host');
  }
  return csrs.map(({ host, csr }) => {
    const subject = grant.subjects.find((each) => each.host === host);
    if (subject) return { subject, csr: checkCsr(csr, subject, grant.usages) };
    const who = host === undefined ? 'the pod itself' : `the host ${quote(host)}`;
    throw new Refusal('CsrMismatch', `no certificate was offered for ${who}`);
  });
}

export function checkCsr(pem: string, identity: Identity, usages: readonly Usage[]): Csr {
  try {
    const csr = parseCsr(pem);
    checkKey(csr);
    checkExtensions(csr, usages);
    checkIdentity(csr, identity);
    return csr;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal('CsrMalformed', `the CSR cannot be read: ${messageOf(error)}`);
  }
}

function checkKey({ publicKey, signed }: Csr): void {
  if (!isStrongKey(publicKey))
    throw new Refusal('CsrWeakKey', `the CSR's key is too weak, or of an unusual kind: use ${STRONG_KEYS}`);
  if (!verifyDer(signed, publicKey)) {
    throw new Refusal(
      'CsrBadSignature',
      "the CSR's signature does not verify: sign it with its own key, and with SHA-256 or better",
    );
  }
}

function checkExtensions({ extensions, otherAttributes }: Csr, usages: readonly Usage[]): void {
  const forbid = (what: string): Refusal => new Refusal('CsrForbiddenExtension', `the CSR asks for ${what}: remove it`);
  const unknown = [...extensions.keys()].find((id) => !ALLOWED_EXTENSIONS.includes(id)) ?? otherAttributes[0];
  if (unknown) throw forbid(`the extension or attribute ${unknown.slice(0, 64)}`);

  const constraints = extensions.get(OID.basicConstraints);
  // CA:FALSE is the default, so in DER it is an empty sequence.
  if (constraints && childrenOf(decode(constraints)).some((field) => !field.equals(FALSE)))
    throw forbid('CA:TRUE, or a path length');

  const keyUsage = extensions.get(OID.keyUsage);
  if (keyUsage && bitsOf(decode(keyUsage)).some((byte, index) => byte & ~(index === 0 ? LEAF_KEY_USAGES : 0))) {
    throw forbid('a key usage other than digitalSignature and keyEncipherment');
  }

  const extended = readExtendedUsages(extensions);
  if (
    extended &&
    !sameMembers(
      extended,
      usages.map((usage) => USAGE_OIDS[usage]),
    )
  ) {
    throw new Refusal(
      'CsrMismatch',
      `the CSR's extended key usages differ from the granted ones (${usages.join(', ')})`,
    );
  }
}

function checkIdentity({ subject, extensions }: Csr, identity: Identity): void {
  if (!sameAttributes(attributesOf(identity), subject)) {
    throw new Refusal('CsrMismatch', `the CSR's subject must be exactly ${formatAttributes(attributesOf(identity))}`);
  }
  const problem = namesProblem(readNames(extensions), identity);
  if (problem) throw new Refusal('CsrMismatch', `the CSR must hold exactly the offered names, but ${problem}`);
}
