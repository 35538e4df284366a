import type {
  CoreV1Event,
  V1CertificateSigningRequest,
  V1ConfigMap,
  V1Deployment,
  V1MutatingWebhookConfiguration,
  V1Namespace,
  V1Node,
  V1Pod,
  V1Secret,
  V1Service,
} from '@kubernetes/client-node';
import type { Condition, KubeObject, Resource } from './cluster.ts';

export type { Condition };

export function readyCondition(status: { conditions?: Condition[] } | undefined): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === 'Ready');
}

export interface RootStatus {
  id: string;
  role: 'next' | 'signing' | 'retired';
  notAfter: string;
  signsFrom?: string;
}

export interface CaStatus {
  stage: 'Steady' | 'Publishing' | 'Waiting' | 'Retiring' | 'Imported';
  /** When the CA that signs now became valid. */
  notBefore?: string;
  /** When it expires. */
  notAfter: string;
  /** When the stage changes by itself. */
  nextStageAt?: string;
  /** Set if the next root does not wait for the last safe moment: it signs from this time, once no pod is behind. */
  earliestSwitchAt?: string;
  roots?: RootStatus[];
}

/** Why a pod is not known to trust the newest root. */
export type BehindReason = 'NotReported' | 'WrittenOnce' | 'NotReloaded' | 'Rejected' | 'RejectedSinceStart';

export interface PodBehind {
  namespace: string;
  name: string;
  credential: string;
  reason: BehindReason;
}

export interface TrustStatus {
  podsBehind: number;
  /** The first of them, by namespace and name. */
  behind?: PodBehind[];
}

/** A class whose CA is kept elsewhere has only the part about pods. */
export type ClassCaStatus = Partial<CaStatus & TrustStatus>;

/** The accounts that a class has made in a directory. */
export interface AccountsStatus {
  total: number;
  /** When pods get the next keys. */
  nextRotationAt: string;
  unusedTotal: number;
  /** The first few of the unused accounts. */
  unused?: { name: string; principal?: string; lastUsedAt: string }[];
}

export interface CredentialClass extends KubeObject {
  spec?: unknown;
  status?: { conditions?: Condition[]; source?: string; ca?: ClassCaStatus; accounts?: AccountsStatus };
}

/** The data of the ConfigMap `podtls-tokens`. */
export interface TokenVerification {
  /** With the API server's published keys, or by TokenReview. */
  method: 'keys' | 'review';
  reason: string;
}

export interface PodController extends KubeObject {
  spec?: { replicas?: number };
  status?: { readyReplicas?: number; desiredNumberScheduled?: number; numberReady?: number };
}

export interface Listener {
  scope: string;
  ingressAddresses?: { address: string }[] | null;
}

export interface PodListeners extends KubeObject {
  spec?: { listeners?: Record<string, Listener> };
}

export interface CertificateRequest extends KubeObject {
  spec: { request: string; duration: string; usages: string[]; isCA: false; issuerRef: object };
  status?: { conditions?: Condition[]; certificate?: string; ca?: string };
}

export const PODS = resource<V1Pod>('v1', 'Pod', 'pods');
export const SERVICES = resource<V1Service>('v1', 'Service', 'services');
export const SERVICE_ACCOUNTS = resource('v1', 'ServiceAccount', 'serviceaccounts');
export const NODES = resource<V1Node>('v1', 'Node', 'nodes');
export const NAMESPACES = resource<V1Namespace>('v1', 'Namespace', 'namespaces');
export const SECRETS = resource<V1Secret>('v1', 'Secret', 'secrets');
export const CONFIG_MAPS = resource<V1ConfigMap>('v1', 'ConfigMap', 'configmaps');
export const EVENTS = resource<CoreV1Event>('v1', 'Event', 'events');
export const DEPLOYMENTS = resource<V1Deployment>('apps/v1', 'Deployment', 'deployments');
export const CLASSES = resource<CredentialClass>('podtls.io/v1alpha1', 'CredentialClass', 'credentialclasses');
export const WEBHOOK_CONFIGURATIONS = resource<V1MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
);
export const CRDS = resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions');
export const POD_LISTENERS = resource<PodListeners>(
  'listeners.stackable.tech/v1alpha1',
  'PodListeners',
  'podlisteners',
);
export const SIGNING_REQUESTS = resource<V1CertificateSigningRequest>(
  'certificates.k8s.io/v1',
  'CertificateSigningRequest',
  'certificatesigningrequests',
);
export const CERTIFICATE_REQUESTS = resource<CertificateRequest>(
  'cert-manager.io/v1',
  'CertificateRequest',
  'certificaterequests',
);

/** The controllers whose wanted number of pods podtls can read. */
export const POD_CONTROLLERS = [
  resource<PodController>('apps/v1', 'ReplicaSet', 'replicasets'),
  resource<PodController>('apps/v1', 'StatefulSet', 'statefulsets'),
  resource<PodController>('apps/v1', 'DaemonSet', 'daemonsets'),
  resource<PodController>('v1', 'ReplicationController', 'replicationcontrollers'),
];

export const POD_LISTENERS_CRD = 'podlisteners.listeners.stackable.tech';

function resource<T extends KubeObject>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural };
}
