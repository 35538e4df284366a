/** The pods that `reload: auto` never evicts. They are those that the cluster autoscaler spares. */
import type { V1Pod } from '@kubernetes/client-node';
import { splitList } from '../../shared/values/list.ts';

const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const SAFE_VOLUMES = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';
const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';

/** Each completes the words "podtls does not replace the pod, since". */
export const SPARED_CAUSES = {
  bare: 'no controller would bring it back',
  job: 'it belongs to a Job',
  emptyDir: 'the data in its emptyDir would be lost',
  autoscaler: `it has the annotation ${SAFE_TO_EVICT}: "false"`,
  karpenter: `it has the annotation ${DO_NOT_DISRUPT}`,
};
export type Spared = keyof typeof SPARED_CAUSES;

export function whySpared({ metadata, spec }: V1Pod, ownerKind: string | undefined): Spared | undefined {
  const annotation = (key: string): string | undefined => metadata?.annotations?.[key]?.trim().toLowerCase();
  if (ownerKind === undefined) return 'bare';
  if (ownerKind === 'Job') return 'job';
  if (annotation(SAFE_TO_EVICT) === 'false') return 'autoscaler';
  if ((annotation(DO_NOT_DISRUPT) ?? 'false') !== 'false') return 'karpenter';
  if (annotation(SAFE_TO_EVICT) === 'true') return undefined;
  const expendable = new Set(splitList(annotation(SAFE_VOLUMES) ?? ''));
  const hasData = spec?.volumes?.some(({ name, emptyDir }) => emptyDir && !emptyDir.medium && !expendable.has(name));
  return hasData ? 'emptyDir' : undefined;
}
