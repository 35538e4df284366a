/** The protocol's second step. It repeats every check of the first, since a caller need not have made that one. */

import { isDeepStrictEqual } from 'node:util';
import type { CredentialCall, Delivery } from '../../shared/contract/protocol.ts';
import type { RefusalCode } from '../../shared/contract/refusal.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { Pod } from '../cache/objects.ts';
import { checkCsrs } from '../issuance/check-csr.ts';
import { checkPolicy, resolveRequestNames } from '../issuance/steps.ts';
import type { Policy } from '../policy/policy.ts';
import { authenticate, refresh } from './authenticate.ts';
import { authorize } from './authorize.ts';
import type { ApiContext } from './context.ts';
import { toRefusal } from './errors.ts';
import { noteRenewal } from './pod-facts.ts';
import type { Caller } from './tokens/caller.ts';

async function issue(
  context: ApiContext,
  caller: Caller,
  call: CredentialCall,
  signal: AbortSignal,
): Promise<Delivery> {
  const seen = await authenticate(context, caller);
  return context.cpu.run({ namespace: caller.namespace, urgent: call.renewal }, async () => {
    signal.throwIfAborted();
    const live = refresh(context, caller, seen);
    const { kind, request } = authorize(context, live, call);
    if (call.request.trustOnly) throw new Refusal('MalformedRequest', 'a trust-only credential has no second step');
    const names = resolveRequestNames(kind, request);
    const approval = checkPolicy(kind, request, names);
    const csrs = checkCsrs(approval.grant, call.csrs);
    const delivery = await kind.deliver(request, approval, csrs, signal);
    checkSameSource(context, request.policy);
    if (!call.request.probeRoot) for (const problem of request.problems) void context.events.emit(live.pod, problem);
    return delivery;
  });
}

/** A source that has made the call wait may have signed under newer settings, which this policy never allowed. */
function checkSameSource({ classes }: ApiContext, { name, source }: Policy): void {
  const present = classes.get(name)?.policy?.source;
  if (present !== source && !isDeepStrictEqual(present, source))
    throw new Refusal('ClassNotReady', `class ${name} has just changed its source`);
}

/** Issues, and records the result in the metrics and, for a refusal, in an Event. */
export async function issueAndRecord(
  context: ApiContext,
  caller: Caller,
  call: CredentialCall,
  signal: AbortSignal,
): Promise<Delivery> {
  const { classes, events, metrics, workloads } = context;
  const started = performance.now();
  const className = classes.get(call.request.class) ? call.request.class : '';
  const count = (result: 'success' | RefusalCode, credentials: number): void =>
    metrics.issuance(className, result, credentials, (performance.now() - started) / 1000);
  const pod = { namespace: caller.namespace, name: caller.podName, uid: caller.podUid };
  const cachedPod = (): Pod | undefined =>
    [workloads.pods.get(pod.name, pod.namespace)].find((each) => each?.uid === pod.uid);
  try {
    const delivery = await issue(context, caller, call, signal);
    count('success', delivery.kind === 'certificates' ? delivery.chains.length : 1);
    noteRenewal(context, cachedPod(), call, 'credential');
    return delivery;
  } catch (error) {
    const refusal = toRefusal(error);
    count(refusal.code, 1);
    if (deservesEvent(refusal)) {
      void events.emit(pod, { reason: refusal.code, message: refusal.message });
      noteRenewal(context, cachedPod(), call, 'credential', refusal);
    }
    throw refusal;
  }
}

/** There is no Event for a caller that is not the live pod, or for a refusal that the sidecar's next try overcomes. */
function deservesEvent({ code, status, waiting }: Refusal): boolean {
  return !waiting && ![401, 503].includes(status) && !['PodGone', 'NodeMismatch', 'CsrMismatch'].includes(code);
}
