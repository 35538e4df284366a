/** Kubernetes would refuse a misspelt kind, and here a misspelt Pod would pass as something that needs no sidecar. */
import type { KubeObject } from '../../kube/cluster.ts';
import { InvalidValue, quote } from '../../shared/values/errors.ts';
import { nearest } from '../../shared/values/nearest.ts';

const KINDS: Record<string, string[]> = {
  v1: ['Pod', 'PodTemplate', 'ReplicationController', 'List', 'PodList', 'Service', 'Namespace', 'ConfigMap', 'Secret'],
  'apps/v1': ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'ControllerRevision'],
  'batch/v1': ['Job', 'CronJob'],
};

/** The groups of custom resources have a dot, as do some that hold no workload. */
export function isCustom({ apiVersion }: KubeObject): boolean {
  return `${apiVersion}`.includes('.');
}

export function checkKind(object: KubeObject & { kind: string; spec?: { containers?: unknown } }): void {
  const { apiVersion = '', kind } = object;
  const known = isCustom(object) ? [] : Object.values(KINDS).flat();
  if (known.includes(kind)) return;
  // The core group has more kinds than those above, but only a Pod has containers.
  const isListed = Object.hasOwn(KINDS, apiVersion) && (apiVersion !== 'v1' || object.spec?.containers);
  const meant =
    known.find((each) => each.toLowerCase() === kind.trim().toLowerCase()) ??
    (isListed ? nearest(kind, KINDS[apiVersion] ?? []) : undefined);
  if (!meant && /^[A-Z][-A-Za-z\d]*$/.test(kind)) return;
  throw new InvalidValue(`${quote(kind)} is not a kind: spell it exactly, as in ${meant ?? 'Pod or StatefulSet'}`);
}
