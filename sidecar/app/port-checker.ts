/** Finds out by a handshake which certificate each of the app's ports serves. */
import { hash } from 'node:crypto';
import type { AppReport } from '../../shared/contract/app-report.ts';
import type { VerifyPort } from '../../shared/contract/sidecar-config.ts';
import { childController } from '../../shared/process/abort.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { fromPem } from '../../shared/x509/pem.ts';
import type { Context } from '../context.ts';
import type { KeyPair } from '../renewal/material.ts';
import { countedCheckPauseMs, portCheckPauseMs, reloadGraceMs } from '../renewal/schedule.ts';
import { appAddresses, isNotTls, servedCertificate } from './handshake.ts';
import { PROTOCOLS } from './start-tls.ts';

export interface PortListener {
  /** Resolves once no reload is under way. */
  reloadEnded(): Promise<void>;
  /** When the app's time to take the certificate ends. Infinity while it is not behind. */
  graceEndsAt(): number;
  /** `fingerprint` is undefined if the port showed no certificate. */
  served(port: number, fingerprint: string | undefined): 'current' | 'old' | 'unknown';
}

type Outcome = 'done' | 'old' | 'failed' | 'closed';

/** Longer than an app takes to start or restart. */
const SILENCE_MS = 120_000;
/** Lists the ports that have answered in another protocol, and that are never dialled again. */
const NOT_TLS_FILE = 'not-tls';
const NOT_TLS = 'it does not answer in TLS, and is left alone from now on';
const NOT_OURS = 'it serves a certificate that podtls did not write for this credential';

export function fingerprintOf({ chain }: KeyPair): string {
  return hash('sha256', fromPem('CERTIFICATE', chain)[0] ?? '', 'base64url');
}

export class PortChecker {
  readonly #context: Context;
  readonly #listener: PortListener;
  readonly #notTls: number[];
  readonly #silent = new Map<number, { since: number; cause: string }>();
  readonly #dialledAt = new Map<number, number>();
  #running: AbortController | undefined;

  constructor(context: Context, listener: PortListener) {
    this.#context = context;
    this.#listener = listener;
    this.#notTls = context.state.readJson(NOT_TLS_FILE) ?? [];
  }

  /** The ports that are checked after each change, without those that speak no TLS. */
  get ports(): VerifyPort[] {
    return (this.#context.config.verifyPorts ?? []).filter(({ port }) => !this.#notTls.includes(port));
  }

  /** Whether the port will be dialled again, and has not been since `time`. */
  hasYetToDial(port: number | undefined, time: number): boolean {
    return this.ports.some((each) => each.port === port && (this.#dialledAt.get(port) ?? 0) < time);
  }

  /** A wrong port would otherwise look like an app that is never behind. One that was only inferred may well be closed. */
  silentPort(): AppReport['silentPort'] {
    const { config, clock } = this.#context;
    for (const { port } of config.verifyPorts ?? []) {
      if (this.#notTls.includes(port)) return { port, cause: NOT_TLS };
      const silent = config.arePortsInferred ? undefined : this.#silent.get(port);
      if (silent && clock.now() - silent.since >= SILENCE_MS) return { port, cause: silent.cause };
    }
    return undefined;
  }

  /** Dials each port until it serves `pair`. It ends the checks for an earlier pair. */
  check(pair: KeyPair): void {
    const { log, signal } = this.#context;
    this.#running?.abort();
    this.#running = childController(signal);
    for (const verifyPort of this.ports) {
      this.#checkUntilCurrent(verifyPort, pair, this.#running.signal).catch((error) =>
        log.error({ port: verifyPort.port, error: messageOf(error) }, 'cannot check what the app serves'),
      );
    }
  }

  /** One handshake on each of the pod's other ports. It wakes an app that reads its key only for a handshake. */
  async tryOtherPorts(pair: KeyPair): Promise<void> {
    const { config, signal } = this.#context;
    const ports = (config.otherPorts ?? []).filter((port) => !this.#notTls.includes(port));
    await Promise.all(ports.map((port) => this.#dial({ port, protocol: 'tls' }, pair, signal, false)));
  }

  async #checkUntilCurrent(verifyPort: VerifyPort, pair: KeyPair, signal: AbortSignal): Promise<void> {
    const { clock, config } = this.#context;
    const { countsAsFailedLogin } = PROTOCOLS[verifyPort.protocol];
    for (let attempts = 1, counted = 0; !signal.aborted; attempts++) {
      await this.#listener.reloadEnded();
      const outcome = await this.#dial(verifyPort, pair, signal, true);
      if (outcome === 'done') return;
      // Each of these handshakes is an error in the app's log, or a failed login.
      const isCounted =
        outcome !== 'closed' && (countsAsFailedLogin || (outcome === 'failed' && config.arePortsInferred));
      const graceEndsAt = this.#listener.graceEndsAt();
      const untilLastCheckMs = this.hasYetToDial(verifyPort.port, graceEndsAt) ? graceEndsAt - clock.now() : Infinity;
      const pauseMs = isCounted
        ? countedCheckPauseMs(++counted, reloadGraceMs(pair, config))
        : Math.min(portCheckPauseMs(attempts, pair), Math.max(untilLastCheckMs, 0));
      await clock.sleep(pauseMs, signal);
    }
  }

  async #dial(verifyPort: VerifyPort, pair: KeyPair, signal: AbortSignal, isRepeated: boolean): Promise<Outcome> {
    const { clock, podIPs, state, log } = this.#context;
    const { port } = verifyPort;
    if (signal.aborted) return 'done';
    const answer = await servedCertificate(appAddresses(podIPs), verifyPort, pair, !isRepeated).catch(
      (error: NodeJS.ErrnoException) => error,
    );
    if (signal.aborted) return 'done';
    this.#dialledAt.set(port, clock.now());
    if (Buffer.isBuffer(answer)) {
      const served = this.#listener.served(port, hash('sha256', answer, 'base64url'));
      this.#noteSilence(port, served === 'unknown' ? NOT_OURS : undefined);
      if (served === 'unknown') return this.#context.config.arePortsInferred ? 'done' : 'failed';
      return served === 'current' ? 'done' : 'old';
    }
    this.#listener.served(port, undefined);
    if (verifyPort.protocol === 'tls' && isNotTls(answer)) {
      this.#notTls.push(port);
      state.writeJson(NOT_TLS_FILE, this.#notTls);
      log.info({ port }, 'the port does not answer in TLS, and is left alone');
      return 'done';
    }
    const isClosed = answer.code === 'ECONNREFUSED';
    this.#noteSilence(port, isClosed ? 'nothing listens there' : 'nothing completes a TLS handshake there', answer);
    return isClosed ? 'closed' : 'failed';
  }

  #noteSilence(port: number, cause: string | undefined, error?: Error): void {
    const { clock, log } = this.#context;
    const before = this.#silent.get(port);
    if (cause === undefined) this.#silent.delete(port);
    else this.#silent.set(port, { since: before?.since ?? clock.now(), cause });
    if (cause && cause !== before?.cause)
      log.info({ port, cause, error: error?.message }, 'cannot confirm what the app serves');
  }
}
