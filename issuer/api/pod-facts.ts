/** Passes what a pod's calls reveal on to its record: the sidecar's report, and whether its renewals are refused. */

import type { AppReport, CertificateFacts } from '../../shared/contract/app-report.ts';
import type { CredentialQuery, OfferCall } from '../../shared/contract/protocol.ts';
import type { Refusal } from '../../shared/contract/refusal.ts';
import type { Pod } from '../cache/objects.ts';
import { MAX_MESSAGE_LENGTH } from '../cache/record.ts';
import type { ApiContext } from './context.ts';
import { credentialOf } from './offer.ts';

type Step = 'offer' | 'credential';

export function noteReport({ clock, health }: ApiContext, pod: Pod, call: OfferCall, hungUp: AbortSignal): void {
  const credential = credentialOf(pod, call);
  if (!credential || !call.report || hungUp.aborted) return;
  const { report: known, refusal } = health.factsOf(pod, credential.name);
  // The replica that renewed it may not have seen the refusal yet, and so could not end it.
  if (refusal?.step === 'credential' && refusal.serial !== call.report.certificate?.serial)
    health.note(pod, credential.name, { refusal: undefined });
  health.note(pod, credential.name, { report: byOurClock(call.report, known, clock.now()) }, call.reportDelayMs);
  // A sidecar hangs up when it has more to report. To store this report as well would be one more write.
  const { report } = health.factsOf(pod, credential.name);
  hungUp.addEventListener('abort', () => health.withdraw(pod, credential.name, report));
}

/** A node whose clock is ahead would otherwise make a renewal look due later than it is. */
function byOurClock(report: AppReport, known: AppReport | undefined, now: number): AppReport {
  const earlier = [known?.certificate, known?.holds, known?.mayHold];
  const correct = <Facts extends CertificateFacts>(facts: Facts | undefined): Facts | undefined => {
    const heardAt = earlier.find((each) => each?.serial === facts?.serial)?.issuedAt ?? Math.round(now);
    return facts && { ...facts, issuedAt: Math.min(facts.issuedAt, heardAt) };
  };
  const staleSince = report.staleSince && Math.min(report.staleSince, known?.staleSince ?? Math.round(now));
  const { certificate, holds, mayHold } = report;
  return { ...report, certificate: correct(certificate), holds: correct(holds), mayHold: correct(mayHold), staleSince };
}

/** `refusal` is undefined if the step was granted. */
export function noteRenewal(
  { health }: ApiContext,
  pod: Pod | undefined,
  query: CredentialQuery,
  step: Step,
  refusal?: Refusal,
): void {
  const credential = pod && query.renewal && !query.request.probeRoot && credentialOf(pod, query);
  if (!credential) return;
  const { refusal: before, report } = health.factsOf(pod, credential.name);
  if (!refusal) {
    // An offer does not end a refusal of the second step, such as a signer's.
    if (before && (step === 'credential' || before.step === step))
      health.note(pod, credential.name, { refusal: undefined });
    return;
  }
  // A signer's words can differ at each attempt, and each new message is a write to the pod.
  if (step === 'credential' && before?.code === refusal.code) return;
  const message = refusal.message.slice(0, MAX_MESSAGE_LENGTH);
  const serial = step === 'credential' ? report?.certificate?.serial : undefined;
  health.note(pod, credential.name, { refusal: { step, code: refusal.code, message, serial } });
}
