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
}
