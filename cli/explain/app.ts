/** What is known about the app itself: which certificate it holds, and whether it trusts the newest root. */

import { breakageOf, type CredentialRecord, isBehind, type Pod, trustStaleMessage } from '../../issuer/index.ts';
import type { Ref } from '../../kube/cluster.ts';
import type { ClassCaStatus } from '../../kube/resources.ts';
import type { CertificateFacts } from '../../shared/contract/app-report.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { timestamp } from '../../shared/process/clock.ts';
import type { Problem } from '../cluster/pods.ts';

/** Whether podtls saw a thing, or takes the pod's word for it. */
export type Basis = 'seen' | 'stated';

export interface Held {
  serial: string;
  expiresAt: string;
  isCurrent: boolean;
  basis: Basis;
  /** `proxy`: the app uses no key, and the sidecar speaks TLS for it. */
  evidence: 'handshake' | 'reads' | 'stated' | 'proxy';
  port?: number;
}

export interface AppState {
  /** The certificate that the app has loaded. Absent where that is not known. */
  holds?: Held;
  /** Why it is not known. */
  whyUnknown?: string;
  /** podtls will replace the pod before that certificate expires. */
  willBeReplaced?: boolean;
  /** What the app serves on the ports that are checked. */
  served: 'current' | 'stale' | 'unknown' | 'unchecked';
  /** Whether the app is known to trust the class's newest root. Absent for a credential with no roots. */
  trust?: 'current' | 'behind' | 'unknown';
  trustBasis?: Basis;
}

export function appStateOf(config: CredentialConfig, record: CredentialRecord | undefined, pod: Pod): AppState {
  const { holds: byApp, certificate, staleSince, partial, silentPort } = record?.report ?? {};
  const held = byApp ?? heldByProxy(config, record, pod);
  const holds: Held | undefined = held && {
    serial: held.serial,
    expiresAt: timestamp(held.notAfter),
    isCurrent: held.serial === certificate?.serial,
    basis: held.evidence === 'stated' ? 'stated' : 'seen',
    evidence: held.evidence,
    port: held.port,
  };
  const isServed = holds?.evidence === 'handshake';
  const isStale = partial?.stalePort !== undefined || (isServed && staleSince !== undefined);
  const answered = isServed && holds.isCurrent && !silentPort ? 'current' : 'unknown';
  const { trust = 'unknown' } = record ?? {};
  const trustBasis = trust === 'seen' || trust === 'stated' ? trust : undefined;
  return {
    holds,
    whyUnknown: holds ? undefined : whyUnknown(record),
    willBeReplaced: record?.willBeReplaced,
    served: isStale ? 'stale' : config.verifyPorts ? answered : 'unchecked',
    trust: isBehind(trust) ? 'behind' : trustBasis ? 'current' : 'unknown',
    trustBasis,
  };
}

/** The proxy takes each certificate at once. That is the whole answer only where no container can have read a key unseen. */
function heldByProxy(
  { proxy }: CredentialConfig,
  record: CredentialRecord | undefined,
  pod: Pod,
): (CertificateFacts & Pick<Held, 'evidence' | 'port'>) | undefined {
  const { certificate, mayHold } = record?.report ?? {};
  if (!proxy || !certificate) return undefined;
  const hasNoReader = pod.credentials.some(({ name, running }) => name === record?.name && running === 0);
  return !mayHold || hasNoReader ? { ...certificate, evidence: 'proxy' } : undefined;
}

function whyUnknown(record: CredentialRecord | undefined): string {
  const { report } = record ?? {};
  if (!report) return 'nothing has been reported yet';
  if (report.partial) return 'the sidecar is of release 0.2.0';
  return report.mayHold ? 'reads of the files cannot be seen in this pod' : 'no container has read the key';
}

/** The class lists a pod as behind from the moment of a new root, a little before the pod's own record does. */
export function listedAsBehind(
  { request, onTrustChange }: CredentialConfig,
  { namespace, name }: Ref,
  ca: ClassCaStatus | undefined,
): Problem | undefined {
  const listed = ca?.behind?.find(
    (each) => each.namespace === namespace && each.name === name && each.credential === request.credential,
  );
  if (!ca || !listed) return undefined;
  return {
    reason: 'TrustStale',
    message: trustStaleMessage(listed, request.class, breakageOf(ca), onTrustChange === 'evict'),
  };
}
