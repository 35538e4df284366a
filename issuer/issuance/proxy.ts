/** What the issuer checks and tells for a credential with `podtls.io/proxy`. */
import type { ClientIdentityRules } from '../../shared/contract/proxy.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { Usage } from '../../shared/x509/profile.ts';
import type { IssuanceRequest } from '../names/request.ts';
import { DEFAULT_COMMON_NAME } from '../policy/common-name.ts';

export function checkProxy({ wanted, policy, trust }: IssuanceRequest, usages: readonly Usage[]): void {
  if (wanted.proxy && !usages.includes('server')) {
    throw new Refusal(
      'UsageNotAllowed',
      `a proxy needs the usage server, which class ${policy.name} does not allow: add it to its spec.usages`,
    );
  }
  if (wanted.proxyClients && trust.signers === undefined) {
    throw new Refusal(
      'OptionNotSupported',
      `proxy-clients cannot trust the names in certificates of class ${policy.name}, because others may ask its external signer for any name: use a class whose CA podtls holds`,
    );
  }
}

export function clientRulesFor({ wanted, policy, trust, domains }: IssuanceRequest): ClientIdentityRules | undefined {
  if (!wanted.proxyClients || trust.signers === undefined) return undefined;
  return {
    signers: trust.signers,
    clusterDomain: domains.cluster,
    trustDomain: domains.spiffe,
    commonNames: policy.commonName === DEFAULT_COMMON_NAME,
  };
}
