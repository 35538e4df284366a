import type { Log } from '../../shared/process/log.ts';
import type { IssuanceRequest } from '../names/request.ts';

/** Writes one line for each credential that leaves the issuer. */
export function audit(log: Log, { pod, policy, wanted }: IssuanceRequest, fields: object, message: string): void {
  const who = { namespace: pod.namespace, pod: pod.name, podUid: pod.uid };
  log.info({ audit: true, ...who, class: policy.name, credential: wanted.credential, ...fields }, message);
}
