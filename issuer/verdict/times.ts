/** The moments in a certificate's life at which podtls acts, or says that something is wrong. */
import type { CertificateFacts } from '../../shared/contract/app-report.ts';

/** Tells whether moments have come, and remembers the next one that has not, at which a verdict must be made again. */
export class Timeline {
  readonly now: number;
  next = Infinity;

  constructor(now: number) {
    this.now = now;
  }

  isPast(moment: number): boolean {
    if (this.now < moment) this.next = Math.min(this.next, moment);
    return this.now >= moment;
  }
}

export function lifeOf({ issuedAt, notAfter }: CertificateFacts): number {
  return Math.max(notAfter - issuedAt, 0);
}

export function atShare(certificate: CertificateFacts, share: number): number {
  return certificate.issuedAt + lifeOf(certificate) * share;
}

/** A sidecar renews by two thirds of the life, and its report may take a moment more. */
export function overdueAt(certificate: CertificateFacts): number {
  const slackMs = Math.min(Math.max(lifeOf(certificate) / 12, 5000), 300_000);
  return Math.min(atShare(certificate, 2 / 3) + slackMs, certificate.notAfter);
}

/** From here on, an app that still holds this certificate is a problem, whatever podtls had planned for it. */
export function lateAt(certificate: CertificateFacts): number {
  return atShare(certificate, 0.9);
}

/** Between 67% and 78% of the life. The UID spreads a workload's pods, in the same way on every replica. */
export function usualEvictionAt(certificate: CertificateFacts, podUid: string): number {
  const spread = (Number.parseInt(podUid.slice(0, 2), 16) || 0) / 256;
  return atShare(certificate, 2 / 3 + spread / 9);
}

/** An app that has reread its key once gets until then to do it again. */
export function secondReadDeadline(certificate: CertificateFacts): number {
  return atShare(certificate, 0.83);
}
