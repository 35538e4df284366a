/** Names that users, charts and running sidecars depend on. None of them may change. */

export const INJECTION_LABEL = 'podtls.io/injection';
export const INJECTION_ENABLED = 'enabled';
export const INJECT_ANNOTATION = 'podtls.io/inject';

/** Set to "true" by the webhook, so that the issuer can watch injected pods alone. It authorises nothing. */
export const INJECTED_LABEL = 'podtls.io/injected';
/** Set to "true" where the webhook, and not the pod's author, has turned on `shareProcessNamespace`. */
export const SHARED_PROCESSES_LABEL = 'podtls.io/shared-processes';

/** The condition in which the issuer gives its verdict on a pod, and the annotation that holds the evidence for it. */
export const HEALTHY_CONDITION = 'podtls.io/Healthy';
export const RECORD_ANNOTATION = 'podtls.io/record';

/** On a running pod: each new value renews its certificates now. */
export const RENEW_ANNOTATION = 'podtls.io/renew';

/** On a class, or on the serving CA's Secret: each new value starts a staged rotation. */
export const ROTATE_ANNOTATION = 'podtls.io/rotate';
/** In the same places: lists the IDs of roots to drop at once. */
export const DISTRUST_ANNOTATION = 'podtls.io/distrust';

/** On a class: the ID of a next root that signs without waiting for pods that are behind. */
export const FORCE_ANNOTATION = 'podtls.io/force-switch';

/** On a Secret that a `secret` class may hand out. */
export const CLASS_LABEL = 'podtls.io/class';

export const SIDECAR_NAME = 'podtls';
export const TOKEN_AUDIENCE = 'podtls.io/issuer';
export const DEFAULT_CLASS = 'default';
/** The name of the credential that `podtls.io/OPTION` annotations describe. */
export const DEFAULT_CREDENTIAL = 'default';

export const TRUST_CONFIG_MAP = 'podtls-trust';
export const ISSUER_CA_KEY = 'issuer-ca.crt';
/** The issuer Service's cluster IP, for pods that have no cluster DNS. */
export const ISSUER_ADDRESS_KEY = 'issuer-address';

/** On a `podtls-trust` that a class's `spec.trust.namespaceSelector` has filled. podtls deletes no other. */
export const SHARED_TRUST_LABEL = 'podtls.io/shared-trust';
export const BUNDLE_KEY = 'ca.crt';

/** The key of a class's bundle in `podtls-trust`. */
export function trustKeyOf(className: string): string {
  return `class.${className}.crt`;
}

/** In podtls's namespace, with the class's bundle under BUNDLE_KEY. */
export function bundleConfigMapName(className: string): string {
  return `podtls-bundle-${className}`;
}

/** In podtls's namespace. It says how the issuer verifies tokens. */
export const TOKENS_CONFIG_MAP = 'podtls-tokens';

export const ISSUER_SERVICE = 'podtls-issuer';
export const WEBHOOK_SERVICE = 'podtls-webhook';
export const ISSUER_PORT = 9404;
export const SERVING_CA_SECRET = 'podtls-serving-ca';
export const WEBHOOK_SECRET = 'podtls-webhook-tls';
/** The reason of the Event that a webhook replica records on its own pod. */
export const WEBHOOK_EXPIRED = 'WebhookCertificateExpired';

export const LIMITS = {
  credentialsPerPod: 8,
  nameEntries: 64,
  namesPerCertificate: 256,
  hostsPerPod: 5000,
  csrsPerRequest: 100,
  kerberosServices: 16,
  verifyPorts: 8,
  minLifetimeSeconds: 10,
} as const;

/** Namespaces that are never injected or served: their pods must start while podtls is down. */
export function isExemptNamespace(namespace: string, ownNamespace: string): boolean {
  return namespace === ownNamespace || namespace === 'kube-system';
}
