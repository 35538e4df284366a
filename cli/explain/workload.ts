/** What is wrong with a workload itself, which none of its pods can show. Pure functions. */
import type { CoreV1Event, V1Pod } from '@kubernetes/client-node';
import { RENEW_ANNOTATION } from '../../shared/contract/names.ts';
import { ifKnown, type Known } from '../cluster/client.ts';
import { type Problem, timeOf, WEBHOOK_DENIAL } from '../cluster/pods.ts';
import { titleOf, type Workload, type WorkloadObject } from '../cluster/workloads.ts';
import { OUR_KEY } from '../opt-in.ts';

export interface WorkloadEvidence {
  workload: Workload;
  object: Known<WorkloadObject>;
  pods: V1Pod[];
  /** The `FailedCreate` Events of what creates its pods. */
  failedCreates: CoreV1Event[];
}

export function workloadProblems(evidence: WorkloadEvidence): Problem[] {
  const refusal = lastRefusal(evidence);
  const creation = refusal
    ? {
        reason: 'FailedCreate',
        message: `a pod cannot be created: ${refusal.replace(WEBHOOK_DENIAL, '').replace(/^Error creating: /, '')}`,
      }
    : withoutPods(evidence);
  return [creation ?? [], misplacedAnnotations(evidence)].flat();
}

/** A refused pod is never stored, so only its controller can tell of it. */
function lastRefusal({ workload, object: found, pods, failedCreates }: WorkloadEvidence): string | undefined {
  const object = ifKnown(found);
  if (object && workload.kind.reportsFailure)
    return object.status?.conditions?.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True')
      ?.message;
  const wanted = object?.spec?.replicas;
  if (wanted !== undefined && pods.length >= wanted) return undefined;
  // An Event outlasts its cause, and even its workload, so it counts only if nothing has been created since.
  const births = [object, ...pods].map((each) => new Date(each?.metadata?.creationTimestamp ?? 0).getTime());
  const last = failedCreates.toSorted((a, b) => Date.parse(timeOf(a)) - Date.parse(timeOf(b))).at(-1);
  return last && births.every((time) => time <= Date.parse(timeOf(last))) ? last.message : undefined;
}

function withoutPods({ workload, object, pods }: WorkloadEvidence): Problem | undefined {
  if (pods.length > 0 || ifKnown(object)?.spec?.replicas === 0 || ifKnown(object)?.spec?.jobTemplate) return undefined;
  return {
    reason: 'NoPods',
    message: `it has no pod, and no refusal of one is known: see kubectl describe ${titleOf(workload).toLowerCase()}`,
  };
}

/** A chart may put the same annotations in both places, which does no harm. */
function misplacedAnnotations({ workload, object }: WorkloadEvidence): Problem[] {
  const { metadata, spec } = ifKnown(object) ?? {};
  const template = (spec?.template ?? spec?.jobTemplate?.spec?.template)?.metadata?.annotations ?? {};
  const path = `spec.${spec?.jobTemplate ? 'jobTemplate.spec.' : ''}template.metadata.annotations`;
  return Object.entries(metadata?.annotations ?? {})
    .filter(([key, value]) => OUR_KEY.test(key) && template[key] !== value)
    .map(([key]) => {
      const fix =
        key === RENEW_ANNOTATION
          ? `remove it, and run podtls renew ${titleOf(workload).toLowerCase()}`
          : `move it to ${path}`;
      return {
        reason: 'AnnotationOnWorkload',
        message: `${key} is on the ${workload.kind.kind} itself, where it has no effect: ${fix}`,
      };
    });
}
