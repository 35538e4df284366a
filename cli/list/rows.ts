/** From a pod to one row for each of its credentials. `-o json` prints a Row as it is. */
import type { V1Pod } from '@kubernetes/client-node';
import { type CredentialRecord, recordOf, trimPod } from '../../issuer/index.ts';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { LIMITS } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { ORDINARY_WAIT_MS, type Problem } from '../cluster/pods.ts';
import { doubtsOf, failuresOf } from '../cluster/verdict.ts';
import { type AppState, appStateOf } from '../explain/app.ts';

export interface Row extends Partial<Problem>, Pick<AppState, 'holds' | 'willBeReplaced' | 'trust' | 'trustBasis'> {
  namespace: string;
  pod: string;
  credential: string;
  class: string;
  /** Of the certificate in the files. Null where there is none, or none has been reported. */
  serial: string | null;
  notAfter: string | null;
  /** Null where podtls does not know. Unless it is true, `reason` and `message` say why. */
  healthy: boolean | null;
  node?: string;
}

export interface RowFilter {
  class?: string;
  unhealthy?: boolean;
  /** In seconds. */
  expiringWithin?: number;
}

type Health = Pick<Row, 'healthy' | 'reason' | 'message'>;

/** None for a pod that has ended or is ending, since the issuer no longer keeps its verdict current. */
export function rowsOf(stored: V1Pod, now: number): Row[] {
  const pod = trimPod(stored);
  if (pod.finished || pod.terminating) return [];
  return (sidecarConfigOf(stored)?.credentials.slice(0, LIMITS.credentialsPerPod) ?? []).map((config) => {
    const { credential } = config.request;
    const record = recordOf(pod, credential);
    const { serial, notAfter } = record?.report?.certificate ?? pod.once?.written?.credentials.get(credential) ?? {};
    const { holds, willBeReplaced, trust, trustBasis } = appStateOf(config, record, pod);
    return {
      namespace: pod.namespace,
      pod: pod.name,
      credential,
      class: config.request.class,
      serial: serial || null,
      notAfter: notAfter === undefined ? null : timestamp(notAfter),
      ...(pod.hasStarted ? healthOf(record, now) : healthWhileWaiting(now - pod.createdAt)),
      holds,
      willBeReplaced,
      trust,
      trustBasis,
      node: pod.nodeName,
    };
  });
}

export function matches(row: Row, filter: RowFilter, now: number): boolean {
  if (filter.class !== undefined && row.class !== filter.class) return false;
  if (filter.unhealthy && row.healthy !== false) return false;
  if (filter.expiringWithin === undefined) return true;
  // An app that holds an old certificate fails when that one expires, whatever its files hold.
  const limit = now + filter.expiringWithin * 1000;
  return [row.notAfter, row.holds?.expiresAt].some((time) => time && Date.parse(time) <= limit);
}

function healthOf(record: CredentialRecord | undefined, now: number): Health {
  if (!record)
    return { healthy: null, reason: 'NotReported', message: 'the issuer has stored no verdict on the pod yet' };
  const [failure] = failuresOf(record, now);
  if (failure) return { healthy: false, ...failure };
  const [doubt] = doubtsOf(record);
  return doubt ? { healthy: null, ...doubt } : { healthy: true };
}

/** The cause of a wait is in Events, which the right to list pods does not cover. */
function healthWhileWaiting(ageMs: number): Health {
  const message = 'the app has not started, and "podtls explain" says why';
  return { healthy: ageMs > ORDINARY_WAIT_MS ? false : null, reason: 'Waiting', message };
}
