import { TOKEN_AUDIENCE } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';

/** What a token claims. It counts only once it matches the live pod and service account. */
export interface Caller {
  namespace: string;
  serviceAccount: string;
  serviceAccountUid: string;
  podName: string;
  podUid: string;
  nodeName?: string;
}

/** The pod that a token belongs to, and the time until which that result may be cached. */
export interface Verdict {
  caller: Caller;
  until: number;
}

export function boundCaller(claims: Partial<Caller>): Caller {
  const { namespace, serviceAccount, serviceAccountUid, podName, podUid, nodeName } = claims;
  if (!namespace || !serviceAccount || !serviceAccountUid || !podName || !podUid) {
    throw new Refusal('TokenNotBound', 'the token is not bound to a pod: use a projected service account token');
  }
  return { namespace, serviceAccount, serviceAccountUid, podName, podUid, nodeName };
}

export function wrongAudience(): Refusal {
  return new Refusal('TokenWrongAudience', `the token is for another audience: project one for "${TOKEN_AUDIENCE}"`);
}
