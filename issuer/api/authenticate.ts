/** Checks a token's claims against the pod and its service account as they are now. */

import { NAMESPACES, PODS, SERVICE_ACCOUNTS } from '../../kube/resources.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { checkAge } from '../cache/age-limit.ts';
import { type Namespace, type Pod, trimNamespace, trimPod, trimServiceAccount } from '../cache/objects.ts';
import type { ApiContext } from './context.ts';
import type { Caller } from './tokens/caller.ts';

export interface LivePod {
  pod: Pod;
  namespace: Namespace | undefined;
  /** False for a pod without our label: no informer sees it, so its changes wake no long poll. */
  watched: boolean;
}

/**
 * Past this age the cache may hold a deleted pod whose IP now belongs to another pod. Pods are then read one by one.
 */
const MAX_POD_AGE_SECONDS = 60;
/** This pause lets a cache catch up after the clock has jumped. Otherwise it slows the caller's retries. */
const STALE_PAUSE_MS = 500;
/** The API server accepts a token for this long after its pod's grace period, and so does the issuer. */
const DELETED_LEEWAY_MS = 60_000;

export async function authenticate(context: ApiContext, caller: Caller): Promise<LivePod> {
  const { workloads, essential, clock } = context;
  if (essential.some(({ isStale }) => isStale)) await clock.sleep(STALE_PAUSE_MS);
  essential.forEach(checkAge);
  context.checkedClock.check();
  const namespace =
    workloads.namespaces.get(caller.namespace) ??
    (await context.liveReads.get(NAMESPACES, { name: caller.namespace }, trimNamespace));
  const ref = { namespace: caller.namespace, name: caller.podName };
  const cached = cachedPod(context, caller);
  const pod = cached ?? (await context.liveReads.get(PODS, ref, trimPod));
  checkPod(caller, pod, clock.now());
  await checkServiceAccount(context, caller);
  return { pod, namespace, watched: pod === cached };
}

/** Reads the pod again after a wait. The cached pod is preferred, since any later change to it wakes the poll. */
export function refresh(context: ApiContext, caller: Caller, before: LivePod): LivePod {
  const { workloads, clock } = context;
  const cached = cachedPod(context, caller);
  const isGone = before.watched && !workloads.pods.get(caller.podName, caller.namespace);
  const pod = isGone ? undefined : (cached ?? before.pod);
  checkPod(caller, pod, clock.now());
  return { pod, namespace: workloads.namespaces.get(caller.namespace) ?? before.namespace, watched: pod === cached };
}

function cachedPod({ workloads: { pods } }: ApiContext, { podName, namespace, podUid }: Caller): Pod | undefined {
  const pod = pods.get(podName, namespace);
  return pod?.uid === podUid && pod.nodeName && pods.ageSeconds < MAX_POD_AGE_SECONDS ? pod : undefined;
}

async function checkServiceAccount(context: ApiContext, caller: Caller): Promise<void> {
  const { namespace, serviceAccount: name, serviceAccountUid } = caller;
  const { serviceAccounts } = context.workloads;
  if (!serviceAccounts.isStale && serviceAccounts.get(name, namespace) === serviceAccountUid) return;
  const uid = await context.liveReads.get(SERVICE_ACCOUNTS, { namespace, name }, trimServiceAccount);
  if (uid !== serviceAccountUid)
    throw new Refusal('TokenInvalid', `the token's service account ${namespace}/${name} is deleted`);
}

function checkPod(
  { namespace, serviceAccount, podName, podUid, nodeName }: Caller,
  pod: Pod | undefined,
  now: number,
): asserts pod is Pod {
  const isOverdue = now > (pod?.deletedAt ?? Infinity) + DELETED_LEEWAY_MS;
  if (pod?.uid !== podUid || pod.serviceAccount !== serviceAccount || isOverdue) {
    throw new Refusal('PodGone', `the token's pod ${namespace}/${podName} is deleted`);
  }
  if (pod.finished)
    throw new Refusal(
      'PodGone',
      `the token's pod ${namespace}/${podName} has finished, and its IPs are free for others`,
    );
  if (!nodeName)
    throw new Refusal(
      'NodeMismatch',
      'the token names no node: it must be made once the pod is scheduled, by Kubernetes 1.30 or later',
    );
  if (nodeName !== pod.nodeName)
    throw new Refusal('NodeMismatch', `the token names the node ${nodeName}, which is not the pod's node`);
}
