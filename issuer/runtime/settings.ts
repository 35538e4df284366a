import { normalizeDnsName } from '../../shared/values/dns.ts';

/** What the chart tells the issuer. */
export interface IssuerSettings {
  /** podtls's own namespace. */
  namespace: string;
  /** The name of this replica's pod. Absent outside a cluster. */
  podName?: string;
  clusterDomain: string;
  /** Empty for the cluster domain. */
  trustDomain: string;
  /** The name of the MutatingWebhookConfiguration whose `caBundle` we keep. */
  webhookConfiguration: string;
  servingCA: { lifetime: string; leafLifetime: string };
  /** How many long polls one replica holds before it sends pods elsewhere. */
  maxPolls: number;
  /** The budget of each pod's calls. */
  perPod: { burst: number; perSecond: number };
  /** `review` sends every token to TokenReview, even where the published keys would do. */
  tokenVerification: 'auto' | 'review';
  /** The path of the vendor's PKCS#11 module. It is code that the issuer runs, so no class can choose it. */
  pkcs11Module?: string;
  /** The program that loads that module, if not the bundle beside the issuer's. */
  pkcs11Program?: string;
  // The rest follow the RBAC that the chart has granted.
  eviction: boolean;
  hosts: boolean;
  certManager: boolean;
  csrSigners: string[];
  secretNamespaces: string[];
}

export interface Domains {
  cluster: string;
  spiffe: string;
}

export function domainsOf({
  clusterDomain,
  trustDomain,
}: Pick<IssuerSettings, 'clusterDomain' | 'trustDomain'>): Domains {
  return { cluster: normalizeDnsName(clusterDomain), spiffe: normalizeDnsName(trustDomain || clusterDomain) };
}
