/** Follows what the app does with one credential's files, and sums it up in the report for the issuer. */

import type { AppReport, CertificateFacts, Holding } from '../../shared/contract/app-report.ts';
import type { AppPhase, Offer } from '../../shared/contract/protocol.ts';
import type { Context } from '../context.ts';
import { keepsAccessTimes } from '../files/access-times.ts';
import { workDirectory } from '../files/layout.ts';
import type { Published } from '../files/record.ts';
import { factsOf, firstToExpire, type KeyPair, type Material, ownPair } from '../renewal/material.ts';
import { lifetimeOf, reloadGraceMs, reportDelayMs, type Validity } from '../renewal/schedule.ts';
import { Holdings, type HoldingsState } from './holdings.ts';
import { KeptConnections } from './kept-connections.ts';
import { fingerprintOf, PortChecker } from './port-checker.ts';
import { Reads } from './reads.ts';
import { Rehearsal } from './rehearsal.ts';
import { Reloader } from './reload/reloader.ts';
import { tellsApp } from './reload/table.ts';
import { TrustTracker } from './trust/tracker.ts';

/** Stored on disk, so the evidence survives a restart of the sidecar. */
interface Stored {
  holdings: HoldingsState;
  /** When the app was first offered a certificate that is newer than the one it holds. */
  behindSince?: number;
  /** The same, once the app has had its time. It stands until the app catches up, also while a later reload runs. */
  staleSince?: number;
  portsTried?: string;
}

interface Files {
  certificate?: CertificateFacts;
  pair?: KeyPair;
  at: number;
  isFirst: boolean;
  renewRequest?: string;
  /** They were written on request, so someone may be waiting for each step that follows. */
  areRequested: boolean;
}

const STATE_FILE = 'holdings';
/** How long the first report waits for the app's first read: after the first files, and after the pod is Ready. */
export const FIRST_READ_MS = 20_000;
const READY_READ_MS = 3000;
/** A rotation waits for the report, so evidence about a new root is held back for no longer after the reload. */
const TRUST_DELAY_MS = 10_000;
/** Time enough to learn of a restart, which would explain a read. */
export const SECOND_READ_DELAY_MS = 2000;
/** One attempt may fail by chance, as while the app restarts. */
const FAILING_MS = 3000;

export class AppObserver {
  readonly #context: Context;
  readonly #stored: Stored;
  readonly #holdings: Holdings;
  readonly #reads: Reads;
  readonly #connections: KeptConnections;
  readonly #rehearsal: Rehearsal;
  readonly #reloader: Reloader;
  readonly #ports: PortChecker;
  readonly #trust: TrustTracker;
  #files: Files | undefined;
  #seesEveryRead: boolean | undefined;
  #secondReadAt = Infinity;
  #tryingPorts: string | undefined;
  /** The number of the last certificate whose `ca.crt` the pod has read. */
  #rootsReadWith = -1;

  /** `changed` asks for a `look` soon. */
  constructor(context: Context, changed: () => void) {
    const stored = context.state.readJson<Stored>(STATE_FILE);
    this.#context = context;
    this.#holdings = new Holdings(stored?.holdings);
    this.#stored = { ...stored, holdings: this.#holdings.state };
    this.#reads = new Reads(context.config);
    this.#connections = new KeptConnections(context);
    this.#rehearsal = new Rehearsal(context);
    // Whoever asks a Ready pod to renew wants to hear of a reload that fails, also before the rehearsal.
    const isAppStarting = (): boolean => this.isAppStarting && !(this.#files?.areRequested && this.phase === 'ready');
    this.#reloader = new Reloader(context, isAppStarting, (generation) => {
      this.#trust.reloaded(this.#reads.contentsOf(generation)?.rootsAddedAt ?? 0);
      changed();
    });
    const reloadEnded = (): Promise<void> => this.#reloader.idle();
    this.#ports = new PortChecker(context, {
      reloadEnded,
      graceEndsAt: () => this.#graceEndsAt(),
      served: (port, fingerprint) => {
        // The handshake may have made the app read its key.
        this.#takeReads();
        const number = this.#holdings.served(port, fingerprint);
        this.look();
        changed();
        if (number === undefined) return 'unknown';
        return number === this.#holdings.current ? 'current' : 'old';
      },
    });
    this.#trust = new TrustTracker(context, { reloadEnded, ports: () => this.#ports.ports });
  }

  get phase(): AppPhase {
    return this.#rehearsal.phase;
  }

  get isAppStarting(): boolean {
    return this.#rehearsal.isAppStarting;
  }

  /** When the files should change ahead of their time, to see what the app does. Infinity if there is no need. */
  get earlyChangeAt(): number {
    const canChange = this.#files?.pair?.renewAt !== undefined || tellsApp(this.#context.config.reload);
    return canChange ? Math.min(this.#rehearsal.dueAt, this.#secondReadAt) : Infinity;
  }

  /** Called for new files, and for those that were kept across a restart. */
  published(published: Published, isNew: boolean): void {
    const { clock, config } = this.#context;
    const { material } = published;
    const { renewRequest } = material;
    const [pair, first] = [ownPair(material), firstToExpire(material)];
    const before = this.#holdings.current;
    this.#takeReads();
    this.#seesEveryRead ??= Boolean(config.writableMounts?.all) && keepsAccessTimes(workDirectory(config.directory));
    const checked = this.#ports.ports.map(({ port }) => port);
    if (pair) this.#holdings.wrote(factsOf(pair), fingerprintOf(pair), checked);
    if (isNew && (this.#holdings.current > before || pair?.renewAt === undefined)) this.#rehearsal.filesChanged();
    if (this.#mayReadKeyOnConnect()) this.#connections.keyChanged(lifetimeOf(pair));
    this.#files = {
      certificate: first && factsOf(first),
      pair,
      at: clock.now(),
      isFirst: isNew && !this.#files,
      renewRequest,
      areRequested: this.#files !== undefined && renewRequest !== this.#files.renewRequest,
    };
    this.#trust.published(material.trust);
    this.#reads.watch(published, { certificate: this.#holdings.current, rootsAddedAt: this.#trust.addedAt });
    this.#reloader.changed(published);
    if (pair) this.#ports.check(pair);
    this.look();
  }

  /** Called when the files match an offer. */
  offered(offer: Offer, material: Material): void {
    const { certificate, pair } = this.#files ?? {};
    this.#trust.offered(offer, material);
    if (!offer.app) return;
    this.#rehearsal.reached(offer.app.phase, pair);
    this.#takeReads();
    if (this.#holdings.restarted(offer.app.restarts) && pair) this.#ports.check(pair);
    const { tryPorts } = offer.app;
    if (pair && tryPorts === certificate?.serial && ![this.#stored.portsTried, this.#tryingPorts].includes(tryPorts)) {
      this.#tryingPorts = tryPorts;
      void this.#ports.tryOtherPorts(pair).then(() => {
        this.#stored.portsTried = tryPorts;
        this.look();
      });
    }
    this.look();
  }

  /** Takes in what the app has done since the last look. */
  look(): void {
    const { clock, config, metrics, state } = this.#context;
    this.#takeReads();
    const holding = this.#holding();
    const isBehind = holding !== undefined && holding.serial !== this.#files?.certificate?.serial;
    this.#stored.behindSince = isBehind ? (this.#stored.behindSince ?? this.#files?.certificate?.issuedAt) : undefined;
    const graceEndsAt = this.#graceEndsAt();
    // The app may have caught up since an earlier handshake.
    const isLate = clock.now() >= graceEndsAt && !this.#ports.hasYetToDial(holding?.port, graceEndsAt);
    this.#stored.staleSince = isLate || this.#stored.staleSince ? this.#stored.behindSince : undefined;
    const hasRereadRoots = this.#rootsReadWith > (this.#holdings.state.held ?? Infinity);
    // A server shows on its ports what it holds, so those come first.
    const havePortsBeenTried = !config.otherPorts?.length || this.#stored.portsTried !== undefined;
    if (isBehind && hasRereadRoots && havePortsBeenTried) this.#connections.look();
    this.#secondReadAt = this.#holdings.needsSecondRead()
      ? Math.min(this.#secondReadAt, clock.now() + SECOND_READ_DELAY_MS)
      : Infinity;
    state.writeJson(STATE_FILE, this.#stored);
    if (!config.verifyPorts) return;
    if (holding?.evidence === 'handshake' && this.#stored.staleSince) metrics.served('stale');
    else if (!this.#haveAllPortsAnswered()) metrics.served('unknown');
    else if (!isBehind) metrics.served('current');
  }

  /** Undefined until there are files. */
  report(): AppReport | undefined {
    if (!this.#files) return undefined;
    const { certificate, pair } = this.#files;
    const holds = this.#holding();
    const { failure } = this.#reloader;
    const isFailing = failure && this.#context.clock.now() - failure.since >= FAILING_MS;
    return {
      certificate,
      isFixed: (pair && pair.renewAt === undefined) || undefined,
      holds,
      mayHold: holds || this.#seesEveryRead ? undefined : this.#holdings.first(),
      staleSince: this.#stored.staleSince,
      rereads: this.#connections.wasAnyOpen ? 'on-connect' : this.#holdings.rereads(),
      portsTried: this.#stored.portsTried === certificate?.serial ? this.#stored.portsTried : undefined,
      silentPort: this.#ports.silentPort(),
      reloadFailure: isFailing ? failure.message : undefined,
      trust: this.#trustFacts(),
      requested: this.#requestedRenewal(),
    };
  }

  /** How much longer the app gets to react to the last change of the files. Each report that is stored is a write to the pod. */
  settlesInMs(): number {
    if (!this.#files) return 0;
    const { clock, config } = this.#context;
    const { pair, at, isFirst, areRequested } = this.#files;
    const reloadMs = Math.max(this.#reloader.triedBy - at, 0);
    const delayMs = reportDelayMs(this.#shorterLived(), config, reloadMs);
    const ends = [0];
    if (isFirst && !(this.#holding() && this.#haveAllPortsAnswered())) {
      const wait = Math.min(FIRST_READ_MS, lifetimeOf(pair) / 4);
      ends.push(Math.min(at + wait, this.#rehearsal.readyAt + READY_READ_MS));
    }
    const isCatchingUp =
      this.#stored.behindSince !== undefined && !this.#stored.staleSince && config.reload?.kind !== 'evict';
    if (!areRequested && (isCatchingUp || this.#reloader.isPending)) ends.push(at + delayMs);
    const { addedAt, unread, check } = this.#trustFacts() ?? {};
    if (addedAt && (unread || check === 'pending')) ends.push(addedAt + Math.min(delayMs, reloadMs + TRUST_DELAY_MS));
    return Math.max(Math.min(Math.max(...ends) - clock.now(), FIRST_READ_MS + delayMs), 0);
  }

  #requestedRenewal(): AppReport['requested'] {
    const request = this.#files?.renewRequest;
    if (!request) return undefined;
    const hasRead = this.#holdings.state.read === this.#holdings.current;
    return { request, reloaded: this.#reloader.hasToldApp || undefined, read: hasRead || undefined };
  }

  #takeReads(): void {
    // A Secret's certificate cannot be renewed for a second read.
    const isExpected = tellsApp(this.#context.config.reload) || this.#files?.pair?.renewAt === undefined;
    for (const { certificate, rootsAddedAt, trustFile } of this.#reads.take()) {
      if (trustFile === 'ca.crt') this.#rootsReadWith = certificate;
      if (trustFile) this.#trust.fileRead(trustFile, rootsAddedAt);
      else this.#holdings.keyRead(certificate, isExpected || this.#connections.wasAnyOpen);
    }
  }

  #mayReadKeyOnConnect(): boolean {
    const { reload, ignoresConnections } = this.#context.config;
    return (
      !ignoresConnections && !tellsApp(reload) && this.#rootsReadWith >= 0 && this.#holding()?.evidence === 'reads'
    );
  }

  #holding(): Holding | undefined {
    if (this.#context.config.reload?.kind !== 'evict') return this.#holdings.holding();
    const first = this.#holdings.first();
    return first && { ...first, evidence: 'stated' };
  }

  /** The grace starts when the reload has ended, since a command may take longer than the grace. */
  #graceEndsAt(): number {
    const { config } = this.#context;
    const { behindSince = Infinity } = this.#stored;
    const graceMs = config.reload?.kind === 'evict' ? 0 : reloadGraceMs(this.#shorterLived(), config);
    return Math.max(behindSince, this.#reloader.triedBy) + graceMs;
  }

  /** After a lifetime is raised, the certificate that the app still holds leaves less time than the new one suggests. */
  #shorterLived(): Validity | undefined {
    const [pair, holding] = [this.#files?.pair, this.#holding()];
    const held = holding && { receivedAt: holding.issuedAt, notAfter: holding.notAfter };
    return lifetimeOf(held) < lifetimeOf(pair) ? held : pair;
  }

  #haveAllPortsAnswered(): boolean {
    return (this.#context.config.verifyPorts ?? []).every(({ port }) => port in this.#holdings.state.served);
  }

  #trustFacts(): AppReport['trust'] {
    const facts = this.#trust.report(this.#seesEveryRead === true && this.#holdings.state.read !== undefined);
    const holding = this.#holding();
    // A port that is stuck on a certificate from before the newest root shows that no reload since then has worked.
    const isStuck =
      holding?.evidence === 'handshake' && this.#stored.staleSince && holding.issuedAt < this.#trust.addedAt;
    return facts && isStuck ? { ...facts, reloaded: undefined } : facts;
  }
}
