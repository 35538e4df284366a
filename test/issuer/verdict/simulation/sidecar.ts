/** A sidecar with no files and no sockets, around the real Holdings, TrustTracker and schedule. */
import { Holdings } from '../../../../sidecar/app/holdings.ts';
import { TrustTracker } from '../../../../sidecar/app/trust/tracker.ts';
import { rehearsalDelayMs, reloadGraceMs, renewalTime, reportDelayMs } from '../../../../sidecar/renewal/schedule.ts';
import { pick, randomHex } from './chance.ts';

export const CLASS = 'simulated';
export const LIFETIME_MS = 300_000;
export const REQUEST = { credential: 'default', class: CLASS, names: [] };
export const PORT = 8443;
const POLL_MS = 60_000;

export class Sidecar {
  /** The certificate, the bundle and the IDs of its roots. */
  files;
  #holdings = new Holdings();
  #trust = new TrustTracker(
    { clock: Date, state: { readJson() {}, writeJson() {} }, metrics: { trustChecked() {} } },
    { ports: () => [] },
  );
  #pod;
  #config;
  #replica;
  #sent = { at: -Infinity };
  #pair;
  #renewAt = 0;
  #behindSince;
  #portsTried;
  /** Whether the report may have changed. */
  #hasNews = false;

  constructor(pod) {
    this.#pod = pod;
    this.#config = pod.app.config;
  }

  /** `replicas` are those that it can reach. */
  tick(replicas) {
    const now = Date.now();
    if (!replicas.includes(this.#replica)) this.#replica = pick(replicas);
    const offer = this.#replica?.poll(this.#pod);
    if (!offer) return;
    if (this.#holdings.needsSecondRead()) this.#renewAt = Math.min(this.#renewAt, now + 2000);
    const isAnswered = now >= this.#renewAt || offer.bundle !== this.files.bundle;
    if (isAnswered) this.#publish(offer);
    if (this.#pod.app.isOnce) return;
    if (this.#holdings.restarted(offer.restarts)) this.handshake();
    if (offer.tryPorts === this.files.certificate.serial && offer.tryPorts !== this.#portsTried) {
      this.#portsTried = offer.tryPorts;
      this.#noteServed(this.#pod.serve());
    }
    if (isAnswered || this.#hasNews || this.#behindSince || now >= this.#sent.at + POLL_MS)
      this.#poll(replicas, isAnswered);
  }

  podTurnedReady() {
    const isRehearsed = this.#holdings.current > 0 || this.#config.reload?.kind === 'evict';
    if (!isRehearsed) this.#renewAt = Math.min(this.#renewAt, Date.now() + rehearsalDelayMs(this.#pair));
  }

  keyRead() {
    if (this.#pod.app.hidesReads) return;
    this.#holdings.keyRead(this.#holdings.current, this.#config.reload?.kind === 'signal');
    this.#hasNews = true;
  }

  rootsRead() {
    if (!this.#pod.app.hidesReads) this.#trust.fileRead('ca.crt', this.#trust.addedAt);
    this.#hasNews = true;
  }

  reloaded() {
    this.#trust.reloaded(this.#trust.addedAt);
    this.#hasNews = true;
  }

  handshake() {
    this.#hasNews = true;
    if (this.#config.verifyPorts) this.#noteServed(this.#pod.serve());
  }

  #noteServed(certificate) {
    this.#holdings.served(PORT, certificate?.serial);
    this.#hasNews = true;
  }

  #publish({ bundle, roots }) {
    const now = Date.now();
    let certificate = this.files?.certificate;
    if (now >= this.#renewAt) {
      certificate = { serial: randomHex(), issuedAt: now, notAfter: now + LIFETIME_MS };
      this.#pair = { receivedAt: now, notAfter: certificate.notAfter };
      this.#renewAt = renewalTime(now, certificate.notAfter);
      this.#holdings.wrote(certificate, certificate.serial, this.#config.verifyPorts ? [PORT] : []);
    }
    this.files = { certificate, bundle, roots, at: now };
    this.#trust.published(bundle);
    this.#trust.offered({ grant: { kind: 'trust' }, trust: bundle }, { pairs: [] });
    this.#pod.filesChanged();
  }

  #poll(replicas, isAnswered) {
    const now = Date.now();
    const report = this.#report();
    const isSettling = !report.holds || (this.#behindSince && !report.staleSince);
    const delayMs = isSettling ? Math.max(this.files.at + reportDelayMs(this.#pair, this.#config) - now, 0) : 0;
    const text = JSON.stringify(report);
    const isOpen = !isAnswered && now < this.#sent.at + POLL_MS && this.#sent.replica === this.#replica;
    if (isOpen && (delayMs > 0 || text === this.#sent.text)) return;
    // To break off a poll costs the connection, and the next one goes to any replica.
    if (isOpen) this.#replica = pick(replicas);
    if (!this.#replica.poll(this.#pod, { request: REQUEST, report, reportDelayMs: delayMs })) return;
    this.#sent = { at: now, text, replica: this.#replica };
    this.#hasNews = false;
  }

  #report() {
    const { certificate, roots } = this.files;
    const { app, loaded } = this.#pod;
    const isStated = this.#config.reload?.kind === 'evict';
    const holds = isStated ? { ...this.#holdings.first(), evidence: 'stated' } : this.#holdings.holding();
    const isBehind = holds && holds.serial !== certificate.serial;
    this.#behindSince = isBehind ? (this.#behindSince ?? certificate.issuedAt) : undefined;
    const graceMs = isStated ? 0 : reloadGraceMs(this.#pair, this.#config);
    const trust = this.#trust.report(!app.hidesReads && this.#holdings.state.read !== undefined);
    if (this.#config.verifyPorts && loaded && roots.length > 1)
      trust.check = loaded.roots.includes(roots.at(-1)) ? 'trusted' : 'rejected';
    return {
      ...{ certificate, holds, trust, rereads: this.#holdings.rereads() },
      mayHold: !holds && app.hidesReads ? this.#holdings.first() : undefined,
      staleSince: Date.now() - this.#behindSince >= graceMs ? this.#behindSince : undefined,
      portsTried: this.#portsTried === certificate.serial ? this.#portsTried : undefined,
    };
  }
}
