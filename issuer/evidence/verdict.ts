/** Whether one credential's app is known to trust the newest root of its class. Pure functions. */
import type { BehindReason } from '../../kube/resources.ts';
import type { TrustReport } from '../../shared/contract/protocol.ts';
import type { Pod, PodCredential } from '../cache/objects.ts';

export type Verdict = 'Trusts' | BehindReason;

/** The root that the class's bundle gained last. `addedAt` is 0 if the bundle has had it from the start. */
export interface NewestRoot {
  id: string;
  addedAt: number;
}

/** How far the clocks of the API server, the nodes and the issuer may differ. */
const SKEW_MS = 60_000;

/** The verdict on a pod that has reported nothing. One that was created after the root has had it in its first files. */
export function presumedVerdict({ createdAt, once }: Pod, { addedAt }: NewestRoot): Verdict {
  if (addedAt === 0 || createdAt > addedAt + SKEW_MS) return 'Trusts';
  return once ? 'WrittenOnce' : 'NotReported';
}

/** The verdict on a pod whose files hold the present bundle. Undefined while its trust check is still running. */
export function judge(
  { addedAt = 0, loaded, probe }: TrustReport,
  { appStartedAt = Infinity }: PodCredential,
): Verdict | undefined {
  // Both times are by the node's clock. The start is rounded down to a second, which errs on the safe side.
  const startedWithRoot = appStartedAt > addedAt;
  if (probe === 'pending') return undefined;
  if (probe === 'rejected') return startedWithRoot ? 'RejectedSinceStart' : 'Rejected';
  return startedWithRoot || loaded || probe === 'trusted' ? 'Trusts' : 'NotReloaded';
}

/** Whether a new pod would do better. It would not if the app had the root at its start, and rejects it all the same. */
export function isFixedByRestart(verdict: Verdict): boolean {
  return verdict === 'NotReloaded' || verdict === 'Rejected';
}
