/** Gathers the evidence of whether the app trusts every root in its files, for the issuer. */

import { createHash } from 'node:crypto';
import type { Offer, ProbeResult, TrustReport } from '../../../shared/contract/protocol.ts';
import { childController } from '../../../shared/process/abort.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { fromPem } from '../../../shared/x509/pem.ts';
import type { Context } from '../../context.ts';
import type { Material } from '../../renewal/material.ts';
import { probePauseMs, reloadGraceMs } from '../../renewal/schedule.ts';
import type { Finding, ProbeInput } from './probe.ts';
import { isSettled, probeTrust } from './probe.ts';
import { ProbeCertificates } from './probe-certificates.ts';

/** Stored on disk, so the evidence survives a sidecar restart. */
interface Evidence {
  /** When each root reached the files, by ID. 0 for those of the first files. */
  roots: Record<string, number>;
  /** The app has reloaded files that held every root which had been added by this time. */
  loadedThrough: number;
  probe?: { root: string; result: ProbeResult; isFinal: boolean };
}

const EVIDENCE_FILE = 'trust';

export class TrustTracker {
  readonly #context: Context;
  readonly #changed: () => void;
  #evidence: Evidence | undefined;
  #input: ProbeInput | undefined;
  #probing: { root: string; stop: AbortController } | undefined;

  /** `changed` is called when the report changes without a new offer. */
  constructor(context: Context, changed: () => void) {
    this.#context = context;
    this.#changed = changed;
    this.#evidence = JSON.parse(context.state.read(EVIDENCE_FILE) || 'null') ?? undefined;
  }

  report(): TrustReport | undefined {
    if (!this.#evidence) return undefined;
    const { roots, loadedThrough, probe } = this.#evidence;
    const addedAt = Math.max(0, ...Object.values(roots));
    const { onTrustChange } = this.#context.config;
    const loaded = onTrustChange === 'watched' || (onTrustChange === 'reload' && loadedThrough >= addedAt);
    return { addedAt: addedAt || undefined, loaded, probe: probe?.result };
  }

  /** Called with the trust bundle of new files, before the app is told of them. */
  published(trust: string): void {
    const before = this.#evidence;
    // Later than any reload so far, even if the clock has jumped back.
    const now = before ? Math.max(this.#context.clock.now(), before.loadedThrough + 1) : 0;
    const roots = Object.fromEntries(rootIdsIn(trust).map((id) => [id, before?.roots[id] ?? now]));
    this.#store({ loadedThrough: 0, ...before, roots });
  }

  /** Called when the app has reloaded the present files. */
  reloaded(): void {
    const addedAt = this.report()?.addedAt ?? 0;
    if (!this.#evidence || this.#evidence.loadedThrough >= addedAt) return;
    this.#store({ ...this.#evidence, loadedThrough: addedAt });
    if (this.#context.config.onTrustChange === 'reload') this.#changed();
  }

  /** Called when the files match an offer. It starts the probe that the offer calls for. */
  offered({ grant, trust, probeRoots: roots }: Offer, { pairs }: Material): void {
    const { config, signal } = this.#context;
    const pair = pairs.find(({ host }) => host === undefined);
    const identity = grant.kind === 'certificates' ? grant.subjects[0] : undefined;
    this.#input = pair && identity && { roots, identity, trust, pair };
    const known = this.#evidence?.probe;
    // A rejection stands until the app accepts a certificate, even if the root or the offer has changed.
    const isRejected = known?.result === 'rejected';
    const root = config.verifyPorts && this.#input && (roots?.newest ?? (isRejected ? known.root : undefined));
    if (root && root === this.#probing?.root) return;

    this.#probing?.stop.abort();
    this.#probing = undefined;
    if (!root) {
      this.#setProbe(undefined);
      return;
    }
    const probe =
      known?.root === root ? known : ({ root, result: isRejected ? known.result : 'pending', isFinal: false } as const);
    this.#setProbe(probe);
    this.#probing = { root, stop: childController(signal) };
    if (!probe.isFinal) void this.#probe(root, this.#probing.stop.signal);
  }

  async #probe(root: string, signal: AbortSignal): Promise<void> {
    const { clock, config, log } = this.#context;
    const findings = new Map<number, Finding>();
    const certificates = new ProbeCertificates(this.#context);
    const startedAt = clock.now();
    for (let attempts = 1; this.#input && !signal.aborted; attempts++) {
      const input = this.#input;
      try {
        const finding = await probeTrust(this.#context, findings, input, certificates, signal);
        signal.throwIfAborted();
        const isFinal = isSettled(finding);
        // An app that is in the middle of reloading must not be reported, or evicted.
        if (isFinal || clock.now() - startedAt >= reloadGraceMs(input.pair, config))
          this.#conclude(root, finding, isFinal);
        if (isFinal) return;
      } catch (error) {
        if (attempts === 1 && !signal.aborted) log.warn({ error: messageOf(error) }, 'cannot probe the app yet');
      }
      await clock.sleep(probePauseMs(attempts, input.pair), signal);
    }
  }

  #conclude(root: string, finding: Finding, isFinal: boolean): void {
    const before = this.#evidence?.probe?.result;
    const unclear = before === 'rejected' && !isFinal ? before : 'unknown';
    const result = finding === 'trusted' || finding === 'rejected' ? finding : unclear;
    this.#setProbe({ root, result, isFinal });
    if (result === before) return;
    this.#context.log.info({ root, result, finding }, 'probed whether the app trusts the newest root');
    this.#changed();
  }

  #setProbe(probe: Evidence['probe']): void {
    this.#context.metrics.trustChecked(probe?.result);
    if (this.#evidence) this.#store({ ...this.#evidence, probe });
  }

  #store(evidence: Evidence): void {
    this.#evidence = evidence;
    this.#context.state.write(EVIDENCE_FILE, JSON.stringify(evidence));
  }
}

/** The same IDs as `rootId` gives, without parsing the certificates: a bundle can hold hundreds. */
function rootIdsIn(trust: string): string[] {
  return fromPem('CERTIFICATE', trust).map((der) => createHash('sha256').update(der).digest('hex').slice(0, 16));
}
