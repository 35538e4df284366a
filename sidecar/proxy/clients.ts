/** Decides whether a client certificate, whose chain TLS has verified, belongs to one of `proxy-clients`. */
import type { X509Certificate } from 'node:crypto';
import type { ClientIdentityRules, ProxyClient } from '../../shared/contract/proxy.ts';
import { fieldsOf, parseCertificates } from '../../shared/x509/certificate.ts';
import { datesProblem, isIssuedBy, oneLine } from '../../shared/x509/chain.ts';
import { readNames } from '../../shared/x509/profile.ts';
import { fitAttribute, readDistinguishedName } from '../../shared/x509/subject.ts';

/** Gives the reason to refuse, or nothing. */
export type ClientCheck = (leaf: X509Certificate, now: number) => string | undefined;

export function clientCheck(allowed: readonly ProxyClient[], rules: ClientIdentityRules | undefined): ClientCheck {
  if (!rules) return () => 'the issuer has not said which CAs vouch for clients: upgrade it';
  const signers = parseCertificates(rules.signers);
  return (leaf, now) => {
    // A resumed session skips the check of the chain, so its certificate may have expired since.
    const dates = datesProblem(leaf, now);
    if (dates) return dates;
    // The bundle also holds additionalTrust, and an imported root has other CAs below it. Those may write any name.
    if (!signers.some((signer) => isIssuedBy(leaf, signer)))
      return `the issuer ${oneLine(leaf.issuer)} is trusted, but is not the class's own CA`;
    return identityProblem(leaf, allowed, rules);
  };
}

function identityProblem(
  leaf: X509Certificate,
  allowed: readonly ProxyClient[],
  rules: ClientIdentityRules,
): string | undefined {
  const { subject, extensions } = fieldsOf(leaf);
  const names = readNames(extensions);
  const spiffe = spiffeIdentity(names, rules.trustDomain);
  const namespace = spiffe?.namespace ?? namespaceOf(names, rules.clusterDomain);
  if (!namespace)
    return `no name of ${oneLine(leaf.subject)} shows its namespace: add spiffe to the client's podtls.io/names`;

  // The common name follows a template that may once have let editors write anything, so it never decides the namespace.
  const commonName = readDistinguishedName(subject)
    .flat()
    .find(({ type }) => type === 'CN')?.value;
  const isAccount = (account: string): boolean =>
    spiffe
      ? account === spiffe.serviceAccount
      : rules.commonNames && commonName === fitAttribute(`${namespace}/${account}`);
  const entries = allowed.filter((entry) => entry.namespace === namespace);
  if (entries.some(({ serviceAccount }) => serviceAccount === undefined || isAccount(serviceAccount))) return undefined;
  return entries.length > 0 && !spiffe && !rules.commonNames
    ? `no name of ${oneLine(leaf.subject)} shows its service account: add spiffe to the client's podtls.io/names`
    : `${oneLine(leaf.subject)} of the namespace ${namespace} is not in proxy-clients`;
}

function spiffeIdentity(names: readonly string[], trustDomain: string): Required<ProxyClient> | undefined {
  const prefix = `URI:spiffe://${trustDomain}/`;
  const path = names.find((name) => name.startsWith(prefix))?.slice(prefix.length);
  const [, namespace, serviceAccount] = /^ns\/([^/]+)\/sa\/([^/]+)$/.exec(path ?? '') ?? [];
  return namespace && serviceAccount ? { namespace, serviceAccount } : undefined;
}

/** No pattern of a class can allow a name under the cluster's domain, so such a name is always the pod's own. */
function namespaceOf(names: readonly string[], clusterDomain: string): string | undefined {
  const suffix = `.${clusterDomain}`;
  return names
    .filter((name) => name.endsWith(suffix))
    .map((name) => /^DNS:.+\.([^.]+)\.(?:pod|svc)$/.exec(name.slice(0, -suffix.length))?.[1])
    .find(Boolean);
}
