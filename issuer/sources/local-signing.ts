/** For the sources whose certificates the issuer writes itself. */

import { Refusal } from '../../shared/contract/refusal.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { type Leaf, signLeaf } from '../../shared/x509/authority.ts';
import { listNames } from '../../shared/x509/profile.ts';
import { distinguishedName } from '../../shared/x509/subject.ts';
import { nameConstraintProblem, usageConstraintProblem } from '../ca/imported/constraints.ts';
import type { CheckedCa } from '../ca/imported/imported-ca.ts';
import type { LocalCa } from '../ca/local-ca.ts';
import { validityFrom } from '../ca/validity.ts';
import type { Signed, SigningJob } from './source.ts';

export function signLocally(job: SigningJob, ca: LocalCa, now: number): Signed {
  const leaf = leafFor(job, ca.notAfter, now);
  const { pem, serial } = signLeaf(ca.authority, leaf);
  return { chain: pem + (ca.intermediates ?? ''), serial, notAfter: leaf.notAfter };
}

/** The leaf never outlives its CA. */
export function leafFor(
  { request, csr, identity, usages, lifetimeSeconds }: SigningJob,
  caNotAfter: number,
  now: number,
): Leaf {
  const validity = validityFrom(now, lifetimeSeconds * 1000, caNotAfter);
  if (validity.notAfter < now + (lifetimeSeconds - 1) * 1000) {
    request.problems.push({
      reason: 'CAExpiring',
      message: `the certificate is cut short, because the CA of class ${request.policy.name} expires at ${timestamp(caNotAfter)}: renew that CA`,
    });
  }
  return { identity, usages, publicKeyInfo: csr.publicKeyInfo, keyType: csr.publicKey.asymmetricKeyType, ...validity };
}

/** Verifiers reject the whole certificate for one name that the CA may not sign, so none is made. */
export function checkConstraints({ identity, usages, request }: SigningJob, { constraints }: CheckedCa): void {
  if (constraints.length === 0) return;
  const fix = `or give class ${request.policy.name} a CA that allows it`;
  const subject = distinguishedName(identity);
  const ofSubject = nameConstraintProblem(constraints, subject, []);
  if (ofSubject) throw new Refusal('NameNotAllowed', `${ofSubject}: change the class's spec.subject, ${fix}`);
  const name = nameConstraintProblem(constraints, subject, listNames(identity));
  if (name) throw new Refusal('NameNotAllowed', `${name}: ask for other names with podtls.io/names, ${fix}`);
  const usage = usageConstraintProblem(constraints, usages);
  if (usage) throw new Refusal('UsageNotAllowed', `${usage}: leave it out with podtls.io/usages, ${fix}`);
}
