/** What a request cannot renew, and what it cannot get into the app. Pure functions. */
import type { V1Pod } from '@kubernetes/client-node';
import { type CredentialRecord, trimPod } from '../../issuer/index.ts';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { reloadMethodOf } from '../../sidecar/app/reload/table.ts';

export const POD_GONE = 'the pod is gone';
const REPLACE = 'replace the pod, as with kubectl rollout restart';

/** Why the sidecar would not act on the annotation. */
export function podObstacle(stored: V1Pod): string | undefined {
  const { finished, terminating, once, record } = trimPod(stored);
  if (finished || terminating) return `the pod ${finished ? 'has finished' : 'is being deleted'}`;
  if (!sidecarConfigOf(stored)) return 'the pod has no sidecar, and "podtls explain" says why';
  if (once) return `with podtls.io/mode: once no sidecar runs, so nothing renews the files: ${REPLACE}`;
  if (record?.credentials.some(({ report }) => report?.partial))
    return `the sidecar is of release 0.2.0, which takes no request: ${REPLACE}`;
  return undefined;
}

/** Why podtls has no certificate to renew for this credential. */
export function nothingToRenew(
  { request }: CredentialConfig,
  record: CredentialRecord | undefined,
): string | undefined {
  const { report } = record ?? {};
  if (request.trustOnly) return 'it holds only a trust bundle';
  if (report?.isFixed) return 'its certificate comes from a Secret: put a new one there';
  return report && !report.certificate ? 'it holds no certificate' : undefined;
}

/** Set for an app that is known to keep the certificate that it started with. */
export function needsNewPod({ reload }: CredentialConfig, record: CredentialRecord | undefined): string | undefined {
  if (reload?.kind !== 'evict' && !record?.willBeReplaced) return undefined;
  return `the app takes no new certificate, and podtls replaces the pod only when its old one nears the end. To have a new one now, ${REPLACE}`;
}

export function restartsApp(pod: V1Pod): boolean {
  const credentials = sidecarConfigOf(pod)?.credentials ?? [];
  return credentials.some(({ reload }) => reload && reloadMethodOf(reload)?.restartsApp?.(reload));
}
