/** Checks a CA that an admin brings, before it may sign. */
import type { X509Certificate } from 'node:crypto';
import { InvalidValue } from '../../shared/errors.ts';
import { openAuthority } from '../../shared/x509/authority.ts';
import { bundlePem, fieldsOf, validityOf } from '../../shared/x509/certificate.ts';
import { datesProblem } from '../../shared/x509/chain.ts';
import { bitsOf, bytesOf, childrenOf, decode } from '../../shared/x509/der.ts';
import { isStrongKey, STRONG_KEYS } from '../../shared/x509/keys.ts';
import { KEY_USAGE, OID } from '../../shared/x509/profile.ts';
import type { LocalCa } from '../sources/local-signing.ts';
import { isSelfSigned, readTlsSecret } from '../sources/tls-secret.ts';

export interface ImportedCa extends LocalCa {
  /** The signing certificate first, and its root last if that is known. */
  chain: X509Certificate[];
  roots: X509Certificate[];
}

/** Throws InvalidValue with the cause. */
export function openImportedCa(data: Record<string, string> | undefined, now: number): ImportedCa {
  const { key, chain, roots } = readTlsSecret(data);
  const [own] = chain;
  const problem =
    caProblem(own) ?? chain.map((each, depth) => datesProblem(each, now) ?? depthProblem(each, depth)).find(Boolean);
  if (problem) throw new InvalidValue(problem);
  if (!isStrongKey(key)) throw new InvalidValue(`tls.key is too weak, or of an unusual kind: use ${STRONG_KEYS}`);
  return {
    authority: openAuthority(own, key),
    notAfter: Math.min(...chain.map((certificate) => validityOf(certificate).notAfter)),
    intermediates: bundlePem(chain.filter((certificate) => !isSelfSigned(certificate))),
    chain,
    roots: [...chain.filter(isSelfSigned), ...roots],
  };
}

function caProblem(certificate: X509Certificate): string | undefined {
  const keyUsage = fieldsOf(certificate).extensions.get(OID.keyUsage);
  const maySign = !keyUsage || ((bitsOf(decode(keyUsage))[0] ?? 0) & KEY_USAGE.keyCertSign) !== 0;
  if (certificate.ca && maySign) return undefined;
  return 'the certificate in tls.crt is not a CA: it needs the basic constraint CA:TRUE and the key usage keyCertSign';
}

/** `depth` is the number of CAs below this one. */
function depthProblem(certificate: X509Certificate, depth: number): string | undefined {
  const constraints = fieldsOf(certificate).extensions.get(OID.basicConstraints);
  const pathLength = constraints && childrenOf(decode(constraints))[1];
  const allowed = pathLength ? Number.parseInt(bytesOf(pathLength).toString('hex'), 16) : Infinity;
  return depth > allowed
    ? `an issuer of the CA has the path length ${allowed}, so no verifier would accept its leaves`
    : undefined;
}
