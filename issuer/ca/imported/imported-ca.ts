/** Checks a CA that an admin brings, before it may sign. */

import type { X509Certificate } from 'node:crypto';
import { timestamp } from '../../../shared/process/clock.ts';
import { InvalidValue, messageOf } from '../../../shared/values/errors.ts';
import { openAuthority } from '../../../shared/x509/authority.ts';
import { bundlePem, chainExpiry, fieldsOf, validityOf } from '../../../shared/x509/certificate.ts';
import { chainProblem, datesProblem, isCa, isIssuedBy, oneLine } from '../../../shared/x509/chain.ts';
import { bitsOf, decode } from '../../../shared/x509/der.ts';
import { isStrongKey, STRONG_KEYS } from '../../../shared/x509/keys.ts';
import { KEY_USAGE, OID } from '../../../shared/x509/profile.ts';
import type { LocalCa } from '../local-ca.ts';
import { type CaFiles, readCaFiles } from './ca-files.ts';
import { type Constraints, constraintsOf, depthProblem, MIN_LEAF_MS } from './constraints.ts';
import { checkCaPlacement } from './misplaced-files.ts';
import { buildChain, isSelfSigned, readKeylessSecret, readTlsSecret, type TlsMaterial } from './tls-secret.ts';
import { chainWeaknesses, rootWeaknesses } from './weaknesses.ts';

export interface ImportedCa extends CheckedCa, LocalCa {}

/** A CA whose certificates have passed every check, wherever its key is. */
export interface CheckedCa extends Omit<LocalCa, 'authority'> {
  certificate: X509Certificate;
  /** The self-signed certificates that the Secret adds to the class's trust. */
  roots: X509Certificate[];
  constraints: Constraints[];
  /** The start of validity of the certificate in the CA's chain that expires first. */
  notBefore: number;
  /** The Secret's data as plain PEM. */
  files: Record<string, string>;
  /** Left out, because the Secret marks them as not trusted. */
  restricted: X509Certificate[];
  /** Why verifiers will reject its leaves. It signs all the same, since its own clients may accept them. */
  weaknesses: string[];
}

/** Throws InvalidValue with the cause. */
export function openImportedCa(
  data: Record<string, string> | undefined,
  additionalRoots: readonly X509Certificate[],
  now: number,
): ImportedCa {
  return blamingInput(() => {
    const { files, key, ...certificates } = readWithKey(data ?? {}, now);
    const ca = check({ ...certificates, files }, additionalRoots, now, 'tls.key');
    return { ...ca, authority: openAuthority(ca.certificate, key) };
  });
}

/** Makes the checks of an imported CA on a Secret that holds no key. */
export function checkKeylessCa(
  data: Record<string, string> | undefined,
  additionalRoots: readonly X509Certificate[],
  now: number,
): CheckedCa {
  return blamingInput(() => {
    const files = readCaFiles(data ?? {});
    return check({ ...readKeylessSecret(files.data, now), files }, additionalRoots, now, "the CA's key");
  });
}

function readWithKey(data: Record<string, string>, now: number): TlsMaterial & { files: CaFiles } {
  try {
    const files = readCaFiles(data);
    return { ...readTlsSecret(files.data, now), files };
  } catch (error) {
    // A reader that gets the wrong file blames its content or its password.
    checkCaPlacement(data);
    throw error;
  }
}

function blamingInput<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof InvalidValue) throw error;
    throw new InvalidValue(`a certificate in it is malformed (${messageOf(error)})`);
  }
}

function check(
  { chain, files, ...secret }: Omit<TlsMaterial, 'key'> & { files: CaFiles },
  additionalRoots: readonly X509Certificate[],
  now: number,
  keyName: string,
): CheckedCa {
  const [own] = chain;
  // The root's constraints apply too, even if the root is only in the class's bundle and not in the Secret.
  const path = buildChain(own, [...chain, ...additionalRoots], now);
  const roots = [...chain, ...secret.roots].filter(isSelfSigned);
  const notAfter = chainExpiry(path);
  const problem =
    caProblem(own) ??
    (isStrongKey(own.publicKey) ? undefined : `${keyName} is too weak, or of an unusual kind: use ${STRONG_KEYS}`) ??
    path.map((certificate) => datesProblem(certificate, now)).find(Boolean) ??
    (notAfter - now <= MIN_LEAF_MS ? `the CA expires at ${timestamp(notAfter)}` : undefined) ??
    depthProblem(path) ??
    markProblem(path, files.restricted) ??
    rootProblem(path, [...roots, ...additionalRoots], now);
  if (problem) throw new InvalidValue(problem);
  return {
    certificate: own,
    notBefore: Math.max(...path.map(validityOf).map((each) => (each.notAfter === notAfter ? each.notBefore : 0))),
    notAfter,
    intermediates: bundlePem(path.filter((certificate) => !isSelfSigned(certificate))),
    roots,
    constraints: constraintsOf(path),
    files: files.data,
    restricted: files.restricted,
    weaknesses: [...chainWeaknesses(path), ...roots.flatMap(rootWeaknesses)],
  };
}

function caProblem(certificate: X509Certificate): string | undefined {
  const keyUsage = fieldsOf(certificate).extensions.get(OID.keyUsage);
  const maySign = !keyUsage || ((bitsOf(decode(keyUsage))[0] ?? 0) & KEY_USAGE.keyCertSign) !== 0;
  if (isCa(certificate) && maySign) return undefined;
  return 'the certificate in tls.crt is not a CA: it needs the basic constraint CA:TRUE and the key usage keyCertSign';
}

function markProblem(path: X509Certificate[], restricted: X509Certificate[]): string | undefined {
  const marked = restricted.find((each) => path.some((certificate) => isIssuedBy(certificate, each)));
  return (
    marked &&
    `it marks ${oneLine(marked.subject)} as rejected, or as not trusted, for servers or clients, and the CA needs that certificate`
  );
}

function rootProblem(path: X509Certificate[], trust: X509Certificate[], now: number): string | undefined {
  const problem = chainProblem(path, trust, now);
  return problem && `${problem}: put the root into its ca.crt, or into the class's spec.additionalTrust`;
}
