/** Kubernetes objects, trimmed to the fields that names may come from. What is not here cannot reach a certificate. */

import type { V1Namespace, V1Node, V1Pod, V1Service } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/cluster.ts';
import type { Listener, PodListeners } from '../../kube/resources.ts';
import { filesVolumeName, sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { LIMITS, SIDECAR_NAME } from '../../shared/contract/names.ts';
import { type OnceProgress, onceProgressOf } from '../../shared/contract/once.ts';
import { isRunnerName, runnerWithoutShell } from '../../shared/contract/reload-command.ts';
import { canonicalIps } from '../../shared/values/ip.ts';
import { type PackedLabels, packLabels } from './labels.ts';
import { type Claim, claimsOf } from './volume-claims.ts';

export type Labels = Record<string, string>;

export interface Pod {
  namespace: string;
  name: string;
  uid: string;
  labels: PackedLabels;
  serviceAccount: string;
  nodeName?: string;
  hostNetwork: boolean;
  hostname?: string;
  subdomain?: string;
  ips: string[];
  /** The pod has ended. Its status still lists its IPs, but other pods may have them by now. */
  finished: boolean;
  terminating: boolean;
  /** When its grace period ends, if it is terminating. */
  deletedAt?: number;
  createdAt: number;
  /** The UID of the pod's controller. */
  owner?: string;
  /** Undefined while the pod is not ready. */
  readySince?: number;
  credentials: PodCredential[];
  /** The container for a reload command that cannot start, since its image has no shell. */
  runnerWithoutShell?: string;
  /** Set for `mode: once`. */
  once?: OnceProgress;
  /** Undefined if the pod has no volume from a PersistentVolumeClaim. */
  claims?: Claim[];
}

/** One credential that the webhook has frozen into a pod. */
export interface PodCredential {
  name: string;
  class: string;
  /** Whether the credential has `on-trust-change: evict`. */
  evicts: boolean;
  /** Whether the credential has `reload: evict`. */
  evictsForRenewal?: true;
  /** The earliest start time of the running containers that mount the credential. Undefined if none runs. */
  appStartedAt?: number;
}

export interface Service {
  namespace: string;
  name: string;
  type: string;
  selector: Labels;
  clusterIPs: string[];
  headless?: true;
  /** Kept only for a headless Service. The IP families that the Service lists for its pods: `IPv4`, `IPv6` or both. */
  ipFamilies?: string[];
  /** Host names and IPs, as a controller wrote them. */
  ingress: string[];
}

export interface Node {
  /** The node's name, then the host names and IPs in its status. */
  addresses: string[];
}

export interface Namespace {
  name: string;
  labels: Labels;
  terminating: boolean;
}

/** A Service with a longer selector is taken to select no pod. */
const MAX_SELECTOR_LABELS = 64;
/** An editor may write any text as an owner's UID. */
const MAX_UID_LENGTH = 64;

export function trimPod(pod: V1Pod): Pod {
  const { metadata = {}, spec, status } = pod;
  const ready = status?.conditions?.find((each) => each.type === 'Ready' && each.status === 'True');
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    labels: packLabels(metadata.labels),
    serviceAccount: spec?.serviceAccountName ?? 'default',
    nodeName: spec?.nodeName,
    hostNetwork: spec?.hostNetwork ?? false,
    hostname: spec?.hostname,
    subdomain: spec?.subdomain,
    ips: canonicalIps((status?.podIPs ?? []).map(({ ip }) => ip)),
    finished: status?.phase === 'Succeeded' || status?.phase === 'Failed',
    terminating: metadata.deletionTimestamp !== undefined,
    deletedAt: metadata.deletionTimestamp && timeOf(metadata.deletionTimestamp),
    createdAt: timeOf(metadata.creationTimestamp),
    owner: metadata.ownerReferences?.find(({ controller, uid }) => controller && uid.length <= MAX_UID_LENGTH)?.uid,
    readySince: ready && timeOf(ready.lastTransitionTime),
    credentials: credentialsOf(pod),
    runnerWithoutShell: runnerWithoutShell(status?.initContainerStatuses),
    once: onceProgressOf(pod),
    claims: claimsOf(pod),
  };
}

function credentialsOf(pod: V1Pod): PodCredential[] {
  const { spec, status } = pod;
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const starts = new Map(statuses.map(({ name, state }) => [name, state?.running?.startedAt]));
  const running = [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].filter(
    ({ name }) => name !== SIDECAR_NAME && !isRunnerName(name) && starts.get(name),
  );
  const configs = sidecarConfigOf(pod)?.credentials.slice(0, LIMITS.credentialsPerPod) ?? [];
  return configs.map(({ request, onTrustChange }) => {
    const volume = filesVolumeName({ name: request.credential });
    const times = running
      .filter(({ volumeMounts }) => volumeMounts?.some(({ name }) => name === volume))
      .map(({ name }) => timeOf(starts.get(name)));
    return {
      name: request.credential,
      class: request.class,
      evicts: onTrustChange === 'evict',
      ...(request.evict === true && { evictsForRenewal: true }),
      appStartedAt: times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : undefined,
    };
  });
}

function timeOf(time: Date | string | undefined): number {
  return new Date(time ?? 0).getTime();
}

export function trimService({ metadata = {}, spec = {}, status }: V1Service): Service {
  const { type = 'ClusterIP', selector = {} } = spec;
  const ingress = type === 'LoadBalancer' ? (status?.loadBalancer?.ingress ?? []) : [];
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    type,
    // Kubernetes ignores an ExternalName Service's selector.
    selector: type === 'ExternalName' || Object.keys(selector).length > MAX_SELECTOR_LABELS ? {} : selector,
    clusterIPs: canonicalIps(spec.clusterIPs ?? []),
    ...((spec.clusterIP ?? spec.clusterIPs?.[0]) === 'None' && { headless: true, ipFamilies: spec.ipFamilies }),
    ingress: ingress
      .flatMap(({ hostname, ip }) => [hostname, ip])
      .filter((address): address is string => Boolean(address)),
  };
}

export function trimNode({ metadata, status }: V1Node): Node {
  return { addresses: [metadata?.name ?? '', ...(status?.addresses ?? []).map(({ address }) => address)] };
}

/** Its UID. Undefined once it is being deleted, which a finalizer can draw out. */
export function trimServiceAccount({ metadata }: KubeObject): string | undefined {
  return metadata?.deletionTimestamp ? undefined : metadata?.uid;
}

export function trimListeners({ spec }: PodListeners): Record<string, Listener> {
  const trim = ({ scope, ingressAddresses }: Listener): Listener => ({
    scope,
    ingressAddresses: ingressAddresses?.slice(0, LIMITS.namesPerCertificate + 1).map(({ address }) => ({ address })),
  });
  return Object.fromEntries(
    Object.entries(spec?.listeners ?? {}).map(([volume, listener]) => [volume, trim(listener)]),
  );
}

export function trimNamespace({ metadata = {} }: V1Namespace): Namespace {
  return {
    name: metadata.name ?? '',
    labels: metadata.labels ?? {},
    terminating: metadata.deletionTimestamp !== undefined,
  };
}

/** Looks up a key that a user chose, ignoring inherited properties such as `constructor`. */
export function own<T>(map: Record<string, T> | undefined, key: string): T | undefined {
  return map && Object.hasOwn(map, key) ? map[key] : undefined;
}
