/** Decides whether a client certificate, whose chain TLS has verified, belongs to one of `proxy-clients`. */
import type { X509Certificate } from 'node:crypto';
import type { ClientIdentityRules, ProxyClient } from '../../../shared/contract/proxy.ts';
import { isObjectName } from '../../../shared/values/dns.ts';
import { fieldsOf, parseCertificates } from '../../../shared/x509/certificate.ts';
import { datesProblem, isIssuedBy, oneLine } from '../../../shared/x509/chain.ts';
import { readNames } from '../../../shared/x509/profile.ts';
import { fitAttribute, readDistinguishedName } from '../../../shared/x509/subject.ts';

export interface Admitted {
  /** `NAMESPACE/SERVICEACCOUNT`, or `NAMESPACE/*` if the certificate does not show the account. */
  identity: string;
  signer: X509Certificate;
}

export interface Refused {
  refusal: string;
  /** Set if the caller is of a listed namespace, and only its certificate's form keeps it from being recognised. */
  unrecognised?: string;
}

export type ClientCheck = (leaf: X509Certificate, now: number) => Admitted | Refused;

export function clientCheck(allowed: readonly ProxyClient[], rules: ClientIdentityRules | undefined): ClientCheck {
  if (!rules) return () => ({ refusal: 'the issuer has not said which CAs vouch for clients: upgrade it' });
  const signers = parseCertificates(rules.signers);
  return (leaf, now) => {
    // A resumed session skips the check of the chain, so its certificate may have expired since.
    const dates = datesProblem(leaf, now);
    if (dates) return { refusal: dates };
    // The bundle also holds additionalTrust, and an imported root has other CAs below it. Those may write any name.
    const signer = signers.find((each) => isIssuedBy(leaf, each));
    if (!signer) return { refusal: `the issuer ${oneLine(leaf.issuer)} is not the class's own CA` };
    const found = identify(leaf, allowed, rules);
    return typeof found === 'string' ? { identity: found, signer } : found;
  };
}

function identify(
  leaf: X509Certificate,
  allowed: readonly ProxyClient[],
  rules: ClientIdentityRules,
): string | Refused {
  const { subject, extensions } = fieldsOf(leaf);
  const names = readNames(extensions);
  const spiffe = spiffeIdentity(names, rules.trustDomain);
  const namespace = spiffe?.namespace ?? namespaceOf(names, rules.clusterDomain);
  const lacks = (what: string): string =>
    `no name of ${oneLine(leaf.subject)} shows its ${what}: add spiffe to the client's podtls.io/names`;
  if (!namespace) return { refusal: lacks('namespace') };

  // The common name follows a template that may once have let editors write anything, so it never decides the namespace.
  const commonName = readDistinguishedName(subject)
    .flat()
    .find(({ type }) => type === 'CN')?.value;
  const isAccount = (account = ''): boolean =>
    spiffe
      ? account === spiffe.serviceAccount
      : rules.commonNames && isObjectName(account) && commonName === fitAttribute(`${namespace}/${account}`);
  const accounts = allowed.filter((entry) => entry.namespace === namespace).map((entry) => entry.serviceAccount);
  const shown = spiffe?.serviceAccount ?? commonName?.slice(namespace.length + 1);
  const candidates = accounts.includes(undefined) ? [...accounts, shown] : accounts;
  const account = candidates.find((each) => isAccount(each));
  if (account || accounts.includes(undefined)) return `${namespace}/${account ?? '*'}`;
  return accounts.length > 0 && !spiffe && !rules.commonNames
    ? { refusal: lacks('service account'), unrecognised: namespace }
    : { refusal: `${oneLine(leaf.subject)} of the namespace ${namespace} is not in proxy-clients` };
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
