import type { V1LimitRange, V1ResourceQuota } from '@kubernetes/client-node';
import type { Presets } from '../shared/annotations/presets.ts';

export interface ResourceDefaults {
  requests: { cpu: string; memory: string };
  limits: { cpu: string; memory: string };
  /** Both the CPU request and the CPU limit in a Guaranteed pod. */
  guaranteedCpu: string;
}

/** What the chart tells the webhook about the sidecars that it injects. */
export interface InjectionSettings {
  /** podtls's own namespace. */
  namespace: string;
  image: string;
  imagePullPolicy: string;
  imagePullSecrets: string[];
  resources: ResourceDefaults;
  /** Whether the issuer may evict pods. */
  eviction: boolean;
  /** Whether apps mount their files read-only, in which case a read leaves no access time. */
  readOnlyMounts: boolean;
  /** The admin's own presets. */
  presets: Presets;
}

/** What the webhook has read from the cluster, for a pod of one namespace. `podtls inject` has none of it. */
export interface ClusterFacts {
  /** The roots of podtls's own TLS, in PEM. */
  issuerRoots?: string;
  /** The issuer Service's cluster IP. */
  issuerAddress?: string;
  limitRanges?: V1LimitRange[];
  quotas?: V1ResourceQuota[];
}

/** Everything but the pod that a patch depends on. */
export type InjectionContext = InjectionSettings & ClusterFacts;
