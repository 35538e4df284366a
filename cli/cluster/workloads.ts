/** The kinds of workload that a command line can name, and which pods are theirs. */
import type { V1Pod, V1PodTemplateSpec } from '@kubernetes/client-node';
import type { Condition, KubeObject, Resource } from '../../kube/cluster.ts';

export interface WorkloadObject extends KubeObject {
  spec?: {
    replicas?: number;
    template?: V1PodTemplateSpec;
    jobTemplate?: { spec?: { template?: V1PodTemplateSpec } };
  };
  status?: { conditions?: Condition[] };
}

export interface WorkloadKind extends Resource<WorkloadObject> {
  /** What kubectl also takes for it. */
  short: string;
  /** The objects through which it makes its pods, and what follows its own name in theirs. */
  through?: { kind: string; suffix: RegExp };
  /** Its condition `ReplicaFailure` says why a pod cannot be created. */
  reportsFailure?: true;
}

export interface Workload {
  kind: WorkloadKind;
  name: string;
}

export const WORKLOAD_KINDS: WorkloadKind[] = [
  {
    ...kindOf('apps/v1', 'Deployment', 'deploy'),
    through: { kind: 'ReplicaSet', suffix: /^-[a-z0-9]{1,10}$/ },
    reportsFailure: true,
  },
  kindOf('apps/v1', 'StatefulSet', 'sts'),
  kindOf('apps/v1', 'DaemonSet', 'ds'),
  { ...kindOf('apps/v1', 'ReplicaSet', 'rs'), reportsFailure: true },
  kindOf('batch/v1', 'Job', 'job'),
  { ...kindOf('batch/v1', 'CronJob', 'cj'), through: { kind: 'Job', suffix: /^-\d{8,}$/ } },
];

/** By any of kubectl's spellings, such as `deploy`, `deployments` or `deployment.apps`. */
export function findKind(text: string): WorkloadKind | undefined {
  return WORKLOAD_KINDS.find(({ apiVersion, kind, plural, short }) =>
    [kind.toLowerCase(), plural, short].some((name) =>
      [name, `${name}.${apiVersion.split('/')[0]}`].includes(text.toLowerCase()),
    ),
  );
}

export function titleOf({ kind, name }: Workload): string {
  return `${kind.kind}/${name}`;
}

/** Whether this object is the one that creates the workload's pods. Names tell that, so no right to read it is needed. */
export function createsPodsOf({ kind, name }: Workload, creator: { kind?: string; name?: string } = {}): boolean {
  if (!kind.through) return creator.kind === kind.kind && creator.name === name;
  const { name: creatorName = '' } = creator;
  return (
    creator.kind === kind.through.kind &&
    creatorName.startsWith(name) &&
    kind.through.suffix.test(creatorName.slice(name.length))
  );
}

export function isPodOf(workload: Workload, { metadata }: V1Pod): boolean {
  const controller = metadata?.ownerReferences?.find((owner) => owner.controller);
  if (workload.kind.kind !== 'Deployment') return createsPodsOf(workload, controller);
  // A ReplicaSet that a person has named web-api is not one of the Deployment web.
  return (
    createsPodsOf(workload, controller) &&
    controller?.name === `${workload.name}-${metadata?.labels?.['pod-template-hash']}`
  );
}

function kindOf(apiVersion: string, kind: string, short: string): WorkloadKind {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, short };
}
