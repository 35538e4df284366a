/** Follows one credential's renewal through the versions of its pod. It does no I/O. */
import type { V1Pod } from '@kubernetes/client-node';
import { type CredentialRecord, recordOf, trimPod } from '../../issuer/index.ts';
import { annotationKey } from '../../shared/annotations/credential.ts';
import type { AppReport, CertificateFacts } from '../../shared/contract/app-report.ts';
import type { CredentialConfig } from '../../shared/contract/sidecar-config.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { reloadMethodOf, tellsApp } from '../../sidecar/app/reload/table.ts';
import { reloadGraceMs } from '../../sidecar/renewal/schedule.ts';
import { failuresOf } from '../cluster/verdict.ts';
import { type AppState, appStateOf } from '../explain/app.ts';
import { needsNewPod, nothingToRenew, POD_GONE, podObstacle } from './obstacles.ts';

export type Step = 'issued' | 'written' | 'reloaded' | 'read' | 'served';

/** `-o json` prints it as it is. */
export interface Renewal {
  pod: string;
  /** Absent where the whole pod cannot be asked. */
  credential?: string;
  /** `Renewed` means that the app has the new certificate. `Skipped` means that there is none to renew. */
  result: 'Requested' | 'Renewed' | 'Skipped' | 'Failed';
  steps: Step[];
  serial?: string;
  notAfter?: string;
  message?: string;
}

/** The time from the end of an app's grace until the verdict on it is stored. */
const VERDICT_MS = 4000;
/** A sidecar tries a signer that has refused again within this time. */
const RETRY_MS = 20_000;
const APP_PROBLEMS = [
  'ReloadNeedsShell',
  'ReloadFailed',
  'ServedCertificateStale',
  'FilesNotReread',
  'VerifyPortSilent',
];

export class RenewalProgress {
  readonly renewal: Renewal;
  readonly #config: CredentialConfig;
  readonly #request: string | undefined;
  readonly #say: (step: Step, detail: string) => void;
  /** The certificates that were obtained after the request. The sidecar may renew again before the app has caught up. */
  readonly #serials = new Set<string>();
  #firstLookAt: number | undefined;
  #writtenAt: number | undefined;
  #toldAt: number | undefined;
  #record: CredentialRecord | undefined;

  /** `request` is the `renewRequestOf` the annotation that was set. */
  constructor(
    renewal: Renewal,
    config: CredentialConfig,
    request: string | undefined,
    say: (step: Step, detail: string) => void,
  ) {
    this.renewal = renewal;
    this.#config = config;
    this.#request = request;
    this.#say = say;
  }

  get isPending(): boolean {
    return this.renewal.result === 'Requested';
  }

  /** `stored` is undefined once the pod is gone. */
  look(stored: V1Pod | undefined, now: number): void {
    if (!stored) return void this.#end('Failed', POD_GONE);
    const pod = trimPod(stored);
    const record = recordOf(pod, this.#config.request.credential);
    this.#record = record;
    this.#firstLookAt ??= now;
    const obstacle = podObstacle(stored);
    if (obstacle) return void this.#end('Failed', obstacle);
    const nothing = nothingToRenew(this.#config, record);
    if (nothing) return void this.#end('Skipped', nothing);

    const { report, refusal } = record ?? {};
    // Someone else may have overwritten our request, and a certificate that answers a later one is as new.
    const isAnswered = report?.requested && [this.#request, pod.renewRequest].includes(report.requested.request);
    if (record && report?.certificate && isAnswered) {
      this.#noteSteps(report, report.certificate, now);
      this.#judgeApp(record, report, report.certificate, appStateOf(this.#config, record, pod), now);
    } else if (refusal && (refusal.step === 'offer' || now - this.#firstLookAt > RETRY_MS)) {
      this.#end('Failed', `the issuer refuses the renewal (${refusal.code}): ${refusal.message}`);
    }
  }

  timeOut(timeout: string, now: number): void {
    const [failure] = this.#record ? failuresOf(this.#record, now) : [];
    const port = this.#record?.report?.silentPort ?? this.#config.verifyPorts?.[0];
    const what =
      this.#writtenAt === undefined
        ? `the sidecar has reported no new certificate after ${timeout}. The request stays, and "podtls explain" says what holds it up`
        : `the files are new, but after ${timeout} the app is not known to have loaded them${port ? `, or to serve them on port ${port.port}` : ''}`;
    this.#end('Failed', failure ? `${what}. Its verdict: ${failure.message}` : what);
  }

  #noteSteps({ requested, holds }: AppReport, files: CertificateFacts, now: number): void {
    this.#serials.add(files.serial);
    this.#writtenAt ??= now;
    Object.assign(this.renewal, { serial: files.serial, notAfter: timestamp(files.notAfter) });
    this.#step('issued', `serial ${files.serial}, valid until ${timestamp(files.notAfter)}`);
    this.#step('written', 'the files hold it, with a new key');
    if (requested?.reloaded) this.#step('reloaded', 'the app has been told');
    if (requested?.read) this.#step('read', 'the pod has read the new key');
    if (holds?.evidence === 'handshake' && this.#serials.has(holds.serial))
      this.#step('served', `on port ${holds.port}`);
  }

  #judgeApp(record: CredentialRecord, report: AppReport, files: CertificateFacts, app: AppState, now: number): void {
    const config = this.#config;
    const { holds, mayHold, rereads, silentPort } = report;
    const isTold = !tellsApp(config.reload) || this.renewal.steps.includes('reloaded');
    if (isTold) this.#toldAt ??= now;
    const isServedByProxy = app.holds?.evidence === 'proxy';
    if (isServedByProxy) this.#step('served', 'by the sidecar, for each new connection');
    // The certificates of outside machines are done once they are written: no app in the pod serves them.
    if (isTold && (isServedByProxy || config.request.hosts || this.#appHasIt(record))) return void this.#end('Renewed');

    const graceMs = reloadGraceMs({ receivedAt: files.issuedAt, notAfter: files.notAfter }, config);
    const reloadMs = Math.max(reloadMethodOf(config.reload)?.timeLimitMs ?? 0, graceMs);
    const dueAt = this.#toldAt === undefined ? (this.#writtenAt ?? now) + reloadMs : this.#toldAt + graceMs;
    // A verdict from before the request stands until the app has had its time. After one reread, podtls renews once more.
    const isLate = now > dueAt + VERDICT_MS && rereads !== 'once';
    const failure = record.problems.find(({ reason }) => APP_PROBLEMS.includes(reason));
    const cause = failure?.message ?? needsNewPod(config, record);
    if (cause && (isLate || config.reload?.kind === 'evict')) return void this.#end('Failed', cause);
    const mayYetShow = holds || (config.verifyPorts && !silentPort) || !isTold || !(isLate || mayHold);
    if (mayYetShow) return;
    const fix = `set ${annotationKey(record.name, 'verify-port')} if the app serves TLS`;
    this.#end('Failed', `the files are new, but it is not known what the app holds, since ${app.whyUnknown}: ${fix}`);
  }

  /** A read alone is not enough while a port to check may yet show an old certificate. */
  #appHasIt({ report }: CredentialRecord): boolean {
    const { holds, silentPort } = report ?? {};
    if (!holds || !this.#serials.has(holds.serial)) return false;
    const { verifyPorts, arePortsInferred } = this.#config;
    return silentPort ? Boolean(arePortsInferred) : !verifyPorts || holds.evidence === 'handshake';
  }

  #step(step: Step, detail: string): void {
    if (this.renewal.steps.includes(step)) return;
    this.renewal.steps.push(step);
    this.#say(step, detail);
  }

  #end(result: Renewal['result'], message?: string): void {
    Object.assign(this.renewal, { result, message });
  }
}
