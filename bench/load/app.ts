/** A simulated pod's app, and what a sidecar would report about it, from the sidecar's own Holdings and schedule. */
import { X509Certificate } from 'node:crypto';
import { type AppReport, bundleDigest, type CertificateFacts } from '../../shared/contract/app-report.ts';
import type { AppPhase, Offer, OfferCall } from '../../shared/contract/protocol.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { Holdings } from '../../sidecar/app/holdings.ts';
import { FIRST_READ_MS, SECOND_READ_DELAY_MS } from '../../sidecar/app/observer.ts';
import type { KeyPair } from '../../sidecar/renewal/material.ts';
import { rehearsalDelayMs, reloadGraceMs, reportDelayMs } from '../../sidecar/renewal/schedule.ts';

const CONFIG = { reload: { kind: 'auto' } } as CredentialConfig;
/** How long an app that watches its files takes to read them. */
const REREAD_MS = 1000;

export interface Habits {
  /** It reads each new key. Any other app reads only its first. */
  rereads?: boolean;
  rehearses?: boolean;
}

export class App {
  /** When the certificate must be renewed ahead of its time. */
  earlyRenewalAt = Infinity;
  /** Called when the open poll is out of date. */
  pollAgain = (): void => {};
  private readonly holdings = new Holdings();
  private phase: AppPhase = 'waiting';
  private certificate?: CertificateFacts;
  private bundle = '';
  private behindSince?: number;
  private sent = '';

  constructor(readonly habits: Habits) {}

  get renewals(): number {
    return this.holdings.current;
  }

  /** Whether its report will stay as it is until the next ordinary renewal. */
  get isSettled(): boolean {
    const isBehind = this.behindSince !== undefined && !this.report()?.staleSince;
    return this.phase === 'ready' && this.earlyRenewalAt === Infinity && !isBehind;
  }

  published(chain: string): void {
    const { serialNumber: serial, validTo } = new X509Certificate(chain);
    this.certificate = { serial, issuedAt: Date.now(), notAfter: Date.parse(validTo) };
    this.holdings.wrote(this.certificate, serial, []);
    this.earlyRenewalAt = Infinity;
    if (this.phase !== 'ready') return;
    this.behindSince ??= this.certificate.issuedAt;
    if (this.habits.rereads) setTimeout(() => this.reread(), REREAD_MS);
    // A timer may fire a moment early.
    else setTimeout(() => this.look(), reloadGraceMs(this.pair, CONFIG) + 10);
  }

  offered({ app, trust }: Offer): void {
    this.bundle = bundleDigest(trust);
    if (this.phase === 'ready' || app?.phase !== 'ready') return;
    this.phase = 'ready';
    this.holdings.keyRead(this.holdings.current, false);
    if (this.habits.rehearses) this.earlyRenewalAt = Date.now() + rehearsalDelayMs(this.pair);
  }

  renewNow(): void {
    this.earlyRenewalAt = Date.now();
    this.pollAgain();
  }

  forPoll(): Pick<OfferCall, 'appPhase' | 'report' | 'reportDelayMs'> {
    const report = this.report();
    this.sent = JSON.stringify(report);
    return { appPhase: this.phase, report, reportDelayMs: this.settlesInMs() };
  }

  report(): AppReport | undefined {
    const { certificate, holdings, behindSince = Infinity } = this;
    if (!certificate) return undefined;
    return {
      certificate,
      holds: holdings.holding(),
      staleSince: Date.now() - behindSince >= reloadGraceMs(this.pair, CONFIG) ? behindSince : undefined,
      rereads: holdings.rereads(),
      trust: { bundle: this.bundle },
    };
  }

  private get pair(): KeyPair {
    return {
      key: '',
      chain: '',
      receivedAt: this.certificate?.issuedAt ?? 0,
      notAfter: this.certificate?.notAfter ?? 0,
    };
  }

  private reread(): void {
    this.holdings.keyRead(this.holdings.current, false);
    if (this.holdings.needsSecondRead()) {
      this.earlyRenewalAt = Date.now() + SECOND_READ_DELAY_MS;
      this.pollAgain();
      return;
    }
    this.behindSince = undefined;
    this.look();
  }

  private look(): void {
    if (this.settlesInMs() === 0 && JSON.stringify(this.report()) !== this.sent) this.pollAgain();
  }

  private settlesInMs(): number {
    const { holds, staleSince } = this.report() ?? {};
    const isCatchingUp = this.behindSince !== undefined && !staleSince;
    const waitMs = holds ? Number(isCatchingUp) * reportDelayMs(this.pair, CONFIG) : FIRST_READ_MS;
    return Math.max(Math.ceil(this.pair.receivedAt + waitMs - Date.now()), 0);
  }
}
