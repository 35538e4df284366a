/** Gathers the evidence of whether the app trusts every root in its files, for the issuer. */

import { createHash } from 'node:crypto';
import { bundleDigest, type TrustCheckResult, type TrustFacts } from '../../../shared/contract/app-report.ts';
import type { Offer } from '../../../shared/contract/protocol.ts';
import type { VerifyPort } from '../../../shared/contract/sidecar-config.ts';
import { childController } from '../../../shared/process/abort.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { fromPem } from '../../../shared/x509/pem.ts';
import type { Context } from '../../context.ts';
import { type Material, ownPair } from '../../renewal/material.ts';
import { reloadGraceMs, trustCheckPauseMs } from '../../renewal/schedule.ts';
import type { CheckInput, Finding } from './check.ts';
import { checkTrust, isSettled } from './check.ts';
import { CheckCertificates } from './check-certificates.ts';

/** Stored on disk, so the evidence survives a sidecar restart. */
interface Evidence {
  /** When each root reached the files, by ID. 0 for those of the first files. */
  roots: Record<string, number>;
  /** The digest of the class's bundle that the files match. */
  bundle?: string;
  /** The app has reloaded files that held every root which had been added by this time. */
  loadedThrough: number;
  /** The same for the last read of each trust file that has ever been read. */
  readThrough: Record<string, number>;
  check?: { root: string; result: TrustCheckResult; isFinal: boolean };
}

export interface AppPorts {
  ports(): VerifyPort[];
  /** Resolves once no reload is under way. */
  reloadEnded(): Promise<void>;
}

const EVIDENCE_FILE = 'trust';

export class TrustTracker {
  readonly #context: Context;
  readonly #app: AppPorts;
  #evidence: Evidence | undefined;
  #input: CheckInput | undefined;
  #checking: { root: string; stop: AbortController } | undefined;

  constructor(context: Context, app: AppPorts) {
    this.#context = context;
    this.#app = app;
    this.#evidence = context.state.readJson(EVIDENCE_FILE);
  }

  /** When the files last gained one of their roots, or 0. */
  get addedAt(): number {
    return Math.max(0, ...Object.values(this.#evidence?.roots ?? {}));
  }

  /** `seesEveryRead` says that a read of the key has been seen, and that no container's reads are hidden. */
  report(seesEveryRead: boolean): TrustFacts | undefined {
    if (!this.#evidence?.bundle) return undefined;
    const { bundle, loadedThrough, readThrough, check } = this.#evidence;
    const { addedAt } = this;
    if (addedAt === 0) return { bundle, check: check?.result };
    const files = Object.entries(readThrough);
    const unread = files.flatMap(([name, through]) => (through < addedAt ? name : []));
    const never = seesEveryRead && files.length === 0 ? 'never' : undefined;
    return {
      bundle,
      addedAt,
      reloaded: loadedThrough >= addedAt || undefined,
      unread: unread.length > 0 ? unread : undefined,
      read: files.length > unread.length ? 'again' : never,
      check: check?.result,
    };
  }

  /** Called with the trust bundle of new files, before the app is told of them. */
  published(trust: string): void {
    const before = this.#evidence;
    // Later than any root so far, even if the clock has jumped back.
    const latest = Math.max(this.addedAt, before?.loadedThrough ?? 0, ...Object.values(before?.readThrough ?? {}));
    const now = before ? Math.max(Math.round(this.#context.clock.now()), latest + 1) : 0;
    const roots = Object.fromEntries(rootIdsIn(trust).map((id) => [id, before?.roots[id] ?? now]));
    this.#store({ loadedThrough: 0, readThrough: {}, ...before, roots });
  }

  /** `addedAt` is what it was for the files that the app has reloaded. */
  reloaded(addedAt: number): void {
    if (this.#evidence && addedAt > this.#evidence.loadedThrough)
      this.#store({ ...this.#evidence, loadedThrough: addedAt });
  }

  /** `addedAt` is what it was for the files to which the one that was read belongs. */
  fileRead(name: string, addedAt: number): void {
    if (!this.#evidence || addedAt <= (this.#evidence.readThrough[name] ?? -1)) return;
    this.#store({ ...this.#evidence, readThrough: { ...this.#evidence.readThrough, [name]: addedAt } });
  }

  /** Called when the files match an offer. It starts the check that the offer calls for. */
  offered({ grant, trust, probeRoots: roots }: Offer, material: Material): void {
    if (this.#evidence) this.#store({ ...this.#evidence, bundle: trust ? bundleDigest(trust) : undefined });
    const pair = ownPair(material);
    const identity = grant.kind === 'certificates' ? grant.subjects[0] : undefined;
    this.#input = pair && identity && { roots, identity, trust, pair };
    const known = this.#evidence?.check;
    // A rejection stands until the app accepts a certificate, even if the root or the offer has changed.
    const isRejected = known?.result === 'rejected';
    const canCheck = this.#app.ports().length > 0 && this.#input;
    const root = canCheck ? (roots?.newest ?? (isRejected ? known.root : undefined)) : undefined;
    if (root && root === this.#checking?.root) return;

    this.#checking?.stop.abort();
    this.#checking = undefined;
    if (!root) {
      this.#setCheck(undefined);
      return;
    }
    const check =
      known?.root === root ? known : ({ root, result: isRejected ? known.result : 'pending', isFinal: false } as const);
    this.#setCheck(check);
    this.#checking = { root, stop: childController(this.#context.signal) };
    if (!check.isFinal) void this.#check(root, this.#checking.stop.signal);
  }

  async #check(root: string, signal: AbortSignal): Promise<void> {
    const { clock, config, log } = this.#context;
    const findings = new Map<number, Finding>();
    const certificates = new CheckCertificates(this.#context);
    await this.#app.reloadEnded();
    const startedAt = clock.now();
    for (let attempts = 1; this.#input && !signal.aborted; attempts++) {
      const input = this.#input;
      try {
        await this.#app.reloadEnded();
        const finding = await checkTrust(this.#context, this.#app.ports(), findings, input, certificates, signal);
        signal.throwIfAborted();
        const isFinal = isSettled(finding);
        // An app that is in the middle of reloading must not be reported, or evicted.
        if (isFinal || clock.now() - startedAt >= reloadGraceMs(input.pair, config))
          this.#conclude(root, finding, isFinal);
        if (isFinal) return;
      } catch (error) {
        if (attempts === 1 && !signal.aborted) log.warn({ error: messageOf(error) }, 'cannot check the app yet');
      }
      await clock.sleep(trustCheckPauseMs(attempts, input.pair), signal);
    }
  }

  #conclude(root: string, finding: Finding, isFinal: boolean): void {
    const before = this.#evidence?.check?.result;
    const unclear = before === 'rejected' && !isFinal ? before : 'unknown';
    const result = finding === 'trusted' || finding === 'rejected' ? finding : unclear;
    this.#setCheck({ root, result, isFinal });
    if (result !== before)
      this.#context.log.info({ root, result, finding }, 'checked whether the app trusts the newest root');
  }

  #setCheck(check: Evidence['check']): void {
    this.#context.metrics.trustChecked(check?.result);
    if (this.#evidence) this.#store({ ...this.#evidence, check });
  }

  #store(evidence: Evidence): void {
    this.#evidence = evidence;
    this.#context.state.writeJson(EVIDENCE_FILE, evidence);
  }
}

/** The same IDs as `rootId` gives, without parsing the certificates: a bundle can hold hundreds. */
function rootIdsIn(trust: string): string[] {
  return fromPem('CERTIFICATE', trust).map((der) => createHash('sha256').update(der).digest('hex').slice(0, 16));
}
