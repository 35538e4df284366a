/** Whether one credential's app is known to trust the newest root of its class. Pure functions. */
import { MAX_CACHE_AGE_SECONDS } from '../../kube/informer.ts';
import type { BehindReason } from '../../kube/resources.ts';
import type { TrustFacts } from '../../shared/contract/app-report.ts';
import { SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE } from '../../shared/contract/system-trust.ts';
import type { Pod } from '../cache/objects.ts';
import type { PodCredential } from '../cache/pod-credentials.ts';
import { BEHIND_REASONS, type TrustVerdict } from '../cache/record.ts';

/** A class's trust bundle, as one replica knows it. */
export interface Bundle {
  digest: string;
  roots: number;
  /** When it last gained a root, as far as that is known, or else 0. */
  addedAt: number;
  /** False if it has a root that came at an unknown time, such as an imported one from before this replica started. */
  isDated: boolean;
}

/** How far the clocks of the API server, the nodes and the issuer may differ. */
const SKEW_MS = 60_000;

export function isBehind(verdict: TrustVerdict): verdict is BehindReason {
  return BEHIND_REASONS.some((reason) => reason === verdict);
}

export function judgeTrust(
  pod: Pod,
  credential: PodCredential,
  facts: TrustFacts | undefined,
  bundle: Bundle,
): TrustVerdict {
  if (bundle.roots === 0) return 'unknown';
  if (!pod.once && facts?.bundle === bundle.digest) return judgeApp(credential, facts);
  const written = pod.once ? pod.once.written?.credentials.get(credential.name)?.bundle : facts?.bundle;
  if (written === bundle.digest) return 'seen';
  // The start gate is shut, so the app has loaded nothing yet.
  if (!pod.hasStarted && written === undefined) return 'unknown';
  const byAge = judgeByAge(pod, written !== undefined, bundle);
  // An app that rejects its roots still does so while the report for a changed bundle is on its way.
  return byAge === 'seen' && facts?.check === 'rejected' ? judgeApp(credential, facts) : byAge;
}

/** For a pod whose files are not known to match the bundle. `isOutdated` says that they were made from another one. */
function judgeByAge({ createdAt, once }: Pod, isOutdated: boolean, { roots, addedAt, isDated }: Bundle): TrustVerdict {
  const behind = once ? 'WrittenOnce' : 'NotReported';
  if (isOutdated && !isDated) return behind;
  if (addedAt === 0) return 'unknown';
  // A replica whose cache lags goes on offering the bundle from before the root.
  const lagMs = roots > 1 ? MAX_CACHE_AGE_SECONDS * 1000 : 0;
  if (createdAt > addedAt + SKEW_MS + lagMs) return 'seen';
  if (roots > 1) return behind;
  // No switch is ahead, so the clocks get the benefit of the doubt. The kubelet's time is rounded down to a second.
  if (once?.written) return once.written.at + 1000 >= addedAt ? 'seen' : behind;
  return isOutdated ? behind : 'unknown';
}

/** For a pod whose files hold the present bundle. */
function judgeApp(credential: PodCredential, facts: TrustFacts): TrustVerdict {
  const { onTrustChange, isTrustChangeStated, running, appStartedAt = Infinity, initStartedAt = Infinity } = credential;
  const { addedAt = 0, reloaded, unread = [], read, check } = facts;
  // Both times are by the node's clock. The start is rounded down to a second, which errs on the safe side.
  const startedWithRoot = appStartedAt > addedAt;
  if (check === 'rejected') return startedWithRoot && initStartedAt > addedAt ? 'RejectedSinceStart' : 'Rejected';
  // A handshake shows what a server trusts of its clients, and these files are for the pod's own calls.
  if (unread.includes(SYSTEM_BUNDLE) || unread.includes(SYSTEM_TRUSTSTORE)) return 'NotReloaded';
  if (check === 'trusted') return 'seen';
  if (unread.length > 0 || (check === 'pending' && addedAt > 0)) return 'NotReloaded';
  // An init container does not run again, and the app may use a copy that it made.
  if (startedWithRoot && (initStartedAt > addedAt || read)) return 'seen';
  // A reload reaches one container.
  if (reloaded && onTrustChange === 'reload' && (read === 'never' || (read === 'again' && running === 1)))
    return 'seen';
  const hasHappened = onTrustChange === 'watched' || (onTrustChange === 'reload' && isTrustChangeStated && reloaded);
  return hasHappened ? 'stated' : 'NotReloaded';
}

/** Whether a new pod would do better. It would not if the app had the root at its start, and rejects it all the same. */
export function isFixedByRestart(verdict: TrustVerdict, facts: TrustFacts | undefined): boolean {
  return (verdict === 'NotReloaded' && facts?.check !== 'pending') || verdict === 'Rejected';
}
