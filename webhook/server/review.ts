/** Translates between AdmissionReviews and `inject`. */
import { InvalidValue } from '../../shared/values/errors.ts';
import { injectAsJson } from '../inject/inject.ts';
import type { Pod } from '../inject/pod.ts';
import type { InjectionContext } from '../settings.ts';

export interface AdmissionRequest {
  uid: string;
  kind?: { group?: string; kind?: string };
  subResource?: string;
  operation?: string;
  namespace?: string;
  object?: Pod;
}

export interface AdmissionResponse {
  uid: string;
  allowed: boolean;
  status?: { code: number; message: string };
  patchType?: 'JSONPatch';
  patch?: string;
}

const MAX_REASON_LENGTH = 4096;

export const RESULTS = ['injected', 'unchanged', 'refused', 'error'] as const;

export interface ReviewOutcome {
  result: (typeof RESULTS)[number];
  response: AdmissionResponse;
}

export function review(request: AdmissionRequest, context: InjectionContext): ReviewOutcome {
  const { uid, object, namespace = '' } = request;
  const isNewPod =
    request.operation === 'CREATE' && request.kind?.kind === 'Pod' && !request.kind.group && !request.subResource;
  try {
    // A pod without containers is invalid, and the API server has the better message for it.
    const json = isNewPod && object?.spec?.containers && injectAsJson(object, namespace, context);
    if (!json) return { result: 'unchanged', response: { uid, allowed: true } };
    const patch = Buffer.from(json).toString('base64');
    return { result: 'injected', response: { uid, allowed: true, patchType: 'JSONPatch', patch } };
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return refusal(uid, error.message);
  }
}

export function refusal(uid: string, reason: string): ReviewOutcome {
  // A reason quotes names from the pod, which the API server has not validated yet.
  const message = reason.length > MAX_REASON_LENGTH ? `${reason.slice(0, MAX_REASON_LENGTH)}…` : reason;
  return { result: 'refused', response: { uid, allowed: false, status: { code: 400, message } } };
}
