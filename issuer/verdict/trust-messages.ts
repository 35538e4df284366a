/** Says why a pod is behind, when it breaks, and what to do. Events and the podtls command share these sentences. */
import type { BehindReason, ClassCaStatus, PodBehind } from '../../kube/resources.ts';
import { annotationKey } from '../../shared/annotations/credential.ts';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';

export const BEHIND_CAUSES: Record<BehindReason, string> = {
  NotReported: 'its sidecar has not reported that the root is in its files',
  WrittenOnce: 'it has podtls.io/mode: once, and its files may be older than the root',
  NotReloaded: 'nothing shows that each container with the files has loaded its roots since',
  Rejected: 'it rejects a client certificate from that root',
  RejectedSinceStart: 'it rejects a client certificate from that root, though its files had the root when it started',
};

function fixFor(reason: BehindReason, credential: string, evicts: boolean, mayReread: boolean): string {
  if (reason === 'NotReported')
    return `check in the log of container ${SIDECAR_NAME} that it reaches the issuer, or restart the pod`;
  if (reason === 'WrittenOnce') return 'let the pod finish, or replace it';
  if (reason === 'RejectedSinceStart')
    return "point the app's trusted roots at the ca.crt or truststore.p12 from podtls";
  if (evicts)
    return 'podtls evicts it in turn, when the other pods of its workload are ready and its disruption budget allows';
  const other = mayReread ? ', or to reload or watched if every container with the files rereads its roots' : '';
  return `restart the pod. For later rotations set ${annotationKey(credential, 'on-trust-change')} to evict${other}`;
}

export function breakageOf({ roots = [], notAfter, earliestSwitchAt }: ClassCaStatus, newestRoot?: string): string {
  const next = roots.find(({ role }) => role === 'next');
  if (next && !next.signsFrom) return 'Its connections will fail when that root signs';
  if (next) {
    // After --force the root signs at the earliest time, whatever this pod does.
    const held = earliestSwitchAt && earliestSwitchAt !== next.signsFrom ? 'It holds up the rotation. ' : '';
    return `${held}Its connections will fail from ${next.signsFrom}, when that root signs at the latest`;
  }
  const signing = roots.find(({ id, role }) => role === 'signing' && id === (newestRoot ?? id));
  if (signing && roots.length > 0) return `Its connections fail with certificates issued since ${signing.signsFrom}`;
  const latest = notAfter ? `, at the latest when the present CA expires on ${notAfter}` : '';
  return `Its connections will fail once a peer has a certificate under that root${latest}`;
}

export function trustStaleMessage(
  { credential, reason }: Pick<PodBehind, 'credential' | 'reason'>,
  className: string,
  breakage: string,
  evicts: boolean,
  unread: string[] = [],
): string {
  const what = `the app is not known to trust the newest root of class ${className} (credential "${credential}")`;
  const isUnread = reason === 'NotReloaded' && unread.length > 0;
  const cause = isUnread ? `it has not read ${unread.join(' or ')} again` : BEHIND_CAUSES[reason];
  const fix = fixFor(reason, credential, evicts, reason === 'NotReloaded' && !isUnread);
  return `${what}: ${cause}. ${breakage}. Fix: ${fix}`;
}
