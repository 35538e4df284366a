/** Kubernetes objects, trimmed to the fields that names may come from. What is not here cannot reach a certificate. */

import type { V1ContainerStatus, V1Namespace, V1Node, V1Pod, V1Service } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/cluster.ts';
import type { Condition, Listener, PodListeners } from '../../kube/resources.ts';
import { renewRequestOf } from '../../shared/contract/app-report.ts';
import { HEALTHY_CONDITION, LIMITS, RECORD_ANNOTATION, SIDECAR_NAME } from '../../shared/contract/names.ts';
import { type OnceProgress, onceProgressOf } from '../../shared/contract/once.ts';
import { runnerWithoutShell } from '../../shared/contract/reload-command.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { canonicalIps } from '../../shared/values/ip.ts';
import { type PackedLabels, packLabels } from './labels.ts';
import { credentialsOf, type PodCredential } from './pod-credentials.ts';
import { MAX_MESSAGE_LENGTH, type PodRecord, readRecord } from './record.ts';
import { type Spared, whySpared } from './spared.ts';
import { type Claim, claimsOf } from './volume-claims.ts';

export type Labels = Record<string, string>;

export interface Pod {
  namespace: string;
  name: string;
  uid: string;
  /** Its resource version, which makes each write to it a compare-and-swap. */
  version: string;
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
  /** The pod's controller. */
  owner?: Owner;
  spared?: Spared;
  /** The start gate has let the app through. */
  hasStarted: boolean;
  record?: PodRecord;
  /** Stands for the value of `podtls.io/renew`. */
  renewRequest?: string;
  /** The condition `podtls.io/Healthy`. */
  health?: Condition;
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

export interface Owner {
  /** `Kind` for one of Kubernetes' own workloads, and else `Kind.group`. */
  kind: string;
  name: string;
  uid: string;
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
/** An editor may write any text in an owner reference, and the list of evictions, which all namespaces share, stores it. */
const MAX_OWNER_LENGTH = 253;

export function trimPod(pod: V1Pod): Pod {
  const { metadata = {}, spec, status } = pod;
  const ready = status?.conditions?.find((each) => each.type === 'Ready' && each.status === 'True');
  const owner = ownerOf(pod);
  const once = onceProgressOf(pod);
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    version: metadata.resourceVersion ?? '',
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
    owner,
    spared: whySpared(pod, owner?.kind),
    hasStarted: once ? once.written !== undefined : hasPassedGate(pod),
    record: readRecord(metadata.annotations?.[RECORD_ANNOTATION], metadata.uid),
    renewRequest: renewRequestOf(metadata.annotations),
    health: healthOf(pod),
    readySince: ready && timeOf(ready.lastTransitionTime),
    credentials: credentialsOf(pod),
    runnerWithoutShell: runnerWithoutShell(status?.initContainerStatuses),
    once,
    claims: claimsOf(pod),
  };
}

function ownerOf({ metadata }: V1Pod): Owner | undefined {
  const reference = metadata?.ownerReferences?.find(({ controller }) => controller);
  if (!reference) return undefined;
  const { apiVersion = '', name = '', uid } = reference;
  const isBuiltIn = ['v1', 'apps/v1', 'batch/v1'].includes(apiVersion);
  const kind = isBuiltIn ? reference.kind : `${reference.kind}.${apiVersion.split('/')[0]}`;
  const cut = (text: string): string => text.slice(0, MAX_OWNER_LENGTH).replace(/[^\w.:-]/g, '?');
  return { kind: cut(kind), name: cut(name), uid: cut(uid) };
}

/** A sidecar that restarts is not `started` for a moment, while the app goes on. */
function hasPassedGate({ status }: V1Pod): boolean {
  const hasRun = ({ state, restartCount }: V1ContainerStatus): boolean =>
    Boolean(state?.running || state?.terminated || restartCount);
  return Boolean(
    status?.initContainerStatuses?.some(({ name, started }) => name === SIDECAR_NAME && started) ||
      status?.containerStatuses?.some(hasRun),
  );
}

function healthOf({ status }: V1Pod): Condition | undefined {
  const found = status?.conditions?.find(({ type }) => type === HEALTHY_CONDITION);
  if (!found) return undefined;
  const { type, reason, message, lastTransitionTime } = found;
  return {
    type,
    status: found.status,
    reason,
    message: message?.slice(0, MAX_MESSAGE_LENGTH),
    lastTransitionTime: timestamp(timeOf(lastTransitionTime)),
  };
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
