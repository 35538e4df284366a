/** One credential's files and all that follows from them: the proxy, the watch on the app, and the report for the issuer. */

import type { AppReport } from '../../shared/contract/app-report.ts';
import type { Offer, OfferCall } from '../../shared/contract/protocol.ts';
import { childController } from '../../shared/process/abort.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { AppObserver } from '../app/observer.ts';
import type { Context } from '../context.ts';
import { Publisher } from '../files/publisher.ts';
import { isServable, type Published } from '../files/record.ts';
import { collectGarbage } from '../garbage.ts';
import type { TlsProxy } from '../proxy/proxy.ts';
import { dueBy, expiryOf, type Material, ownPair } from './material.ts';

/** How often the sidecar looks at the files: just after a change, and later. */
const BUSY_LOOK_MS = 250;
const IDLE_LOOK_MS = 3000;
const BUSY_FOR_MS = 5000;
const MAX_NAMED_CHANGES = 5;

export class CredentialFiles {
  readonly #context: Context;
  readonly #proxy: TlsProxy | undefined;
  readonly #pollAgain: () => void;
  readonly #app: AppObserver;
  readonly #publisher: Publisher;
  /** The current files, if they are valid. */
  #held: Published | undefined;
  #problems: Pick<AppReport, 'repaired' | 'writeFailure'> = {};
  /** What the open poll was started with. */
  #sent = { report: '', storedAt: 0, earlyChangeAt: Infinity };
  #busyUntil = 0;
  #repairedAt = -Infinity;
  #pause: AbortController | undefined;
  /** Whether this pod has ever had the files. */
  werePublished = false;

  /** `pollAgain` is called when the open poll is out of date. */
  constructor(context: Context, proxy: TlsProxy | undefined, pollAgain: () => void) {
    this.#context = context;
    this.#proxy = proxy;
    this.#pollAgain = pollAgain;
    this.#app = new AppObserver(context, () => this.#pause?.abort());
    this.#publisher = new Publisher(context, () => this.#app.isAppStarting);
  }

  /** What the files hold, if they are valid. Its renewal is brought forward while the app is to be tried on new files. */
  get material(): Material | undefined {
    return this.#held && dueBy(this.#held.material, this.#app.earlyChangeAt);
  }

  /** Takes up the files from before a restart, if there are any. */
  restore(): void {
    const { config, podIPs, clock, log, metrics } = this.#context;
    const found = this.#publisher.restore();
    if (!found) return;
    this.werePublished = true;
    const isKept = isServable(found, config.directory, podIPs, clock.now());
    log.info({ kept: isKept }, 'found files from before a restart');
    metrics.published(found.material);
    if (isKept) this.#adopt(found, false);
  }

  publish(material: Material): void {
    const { log, metrics } = this.#context;
    let published: Published;
    try {
      published = this.#publisher.publish(material, this.#held);
      this.#problems.writeFailure = undefined;
    } catch (error) {
      this.#problems.writeFailure = (error as NodeJS.ErrnoException).code ?? messageOf(error);
      throw error;
    }
    this.werePublished = true;
    metrics.published(material);
    const end = expiryOf(material);
    log.info(
      { certificates: material.pairs.length, notAfter: Number.isFinite(end) ? new Date(end) : undefined },
      'files published',
    );
    this.#adopt(published, true);
    this.#context.published?.();
    collectGarbage();
  }

  /** Called when the files match an offer. */
  offered(offer: Offer): void {
    if (!this.#held) return;
    this.#app.offered(offer, this.#held.material);
    if (offer.app?.tryPorts) this.#lookOften();
  }

  /** What the next poll tells the issuer. */
  forPoll(): Pick<OfferCall, 'appPhase' | 'report' | 'reportDelayMs'> {
    const { clock, isOnce } = this.#context;
    if (isOnce) return {};
    const report = this.#report();
    const reportDelayMs = Math.ceil(this.#app.settlesInMs());
    const { earlyChangeAt } = this.#app;
    this.#sent = { report: JSON.stringify(report), storedAt: clock.now() + reportDelayMs, earlyChangeAt };
    return { appPhase: this.#app.phase, report, reportDelayMs };
  }

  /** Looks at the files and the app until the sidecar stops. */
  async watch(): Promise<void> {
    const { clock, isOnce, log, signal } = this.#context;
    while (!signal.aborted && !isOnce) {
      this.#pause = childController(signal);
      const isBusy = clock.now() < this.#busyUntil || this.#app.settlesInMs() > 0;
      await clock.sleep(isBusy ? BUSY_LOOK_MS : IDLE_LOOK_MS, this.#pause.signal);
      this.#pause.abort();
      if (signal.aborted || !this.#held) continue;
      try {
        this.#app.look();
        this.#rewriteIfNeeded(this.#held);
      } catch (error) {
        log.warn({ error: messageOf(error) }, 'cannot look after the files');
      }
      if (this.#isPollOutdated()) this.#pollAgain();
    }
  }

  #adopt(published: Published, isNew: boolean): void {
    this.#held = published;
    this.#proxy?.serve(published.material);
    if (!this.#context.isOnce) this.#app.published(published, isNew);
    this.#lookOften();
  }

  #lookOften(): void {
    this.#busyUntil = this.#context.clock.now() + BUSY_FOR_MS;
    this.#pause?.abort();
  }

  /** Writes the same material again: to undo what others have changed, or as the rehearsal where nothing can be renewed. */
  #rewriteIfNeeded({ material }: Published): void {
    const { clock, log } = this.#context;
    const now = clock.now();
    if (now - this.#repairedAt < IDLE_LOOK_MS) return;
    const changed = this.#publisher.changedByOthers();
    const isRehearsal = now >= this.#app.earlyChangeAt && ownPair(material)?.renewAt === undefined;
    if (changed.length === 0 && !isRehearsal) return;
    this.#repairedAt = now;
    if (changed.length > 0) {
      const names = changed.slice(0, MAX_NAMED_CHANGES).map((name) => JSON.stringify(name.slice(0, 64)));
      log.warn({ names }, 'something has changed the files, which are written anew');
      // The first change stands, since an app that keeps making new names would otherwise keep writing to its pod.
      this.#problems.repaired ??= names.join(', ');
    }
    this.publish(material);
  }

  #report(): AppReport | undefined {
    const report = this.#app.report();
    return report && { ...report, ...this.#problems, proxy: this.#proxy?.problems() };
  }

  /** A new poll costs a new connection, so a report that is still settling waits. */
  #isPollOutdated(): boolean {
    const { report, storedAt, earlyChangeAt } = this.#sent;
    if (this.#app.earlyChangeAt < earlyChangeAt) return true;
    if (this.#app.settlesInMs() > 0) return false;
    return JSON.stringify(this.#report()) !== report || storedAt - this.#context.clock.now() > IDLE_LOOK_MS;
  }
}
