/** Reports a serving certificate that has expired. The API server refuses it, and so refuses every annotated pod. */
import { X509Certificate } from 'node:crypto';
import { Gauge, type Registry } from 'prom-client';
import type { InformerContext } from '../../kube/informer.ts';
import { EVENTS } from '../../kube/resources.ts';
import { ISSUER_SERVICE, WEBHOOK_EXPIRED, WEBHOOK_SECRET, WEBHOOK_SERVICE } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { validityOf } from '../../shared/x509/certificate.ts';

export interface OwnPod {
  namespace: string;
  name: string;
  uid: string;
}

const CHECK_MS = 1000;
const RETRY_MS = 10_000;
/** The API server keeps an Event for an hour, so one that still applies is recorded again. */
const REPEAT_MS = 600_000;

export class ServingExpiry {
  readonly #context: InformerContext;
  readonly #pod: OwnPod;
  #notAfter = 0;
  #nextReportAt = 0;

  constructor(context: InformerContext, pod: OwnPod, certificate: string, registry: Registry) {
    this.#context = context;
    this.#pod = pod;
    this.loaded(certificate);
    const gauge = new Gauge({
      name: 'podtls_webhook_certificate_expiration_timestamp_seconds',
      help: 'When the certificate that this replica serves expires.',
      registers: [registry],
      collect: (): void => gauge.set(this.#notAfter / 1000),
    });
  }

  get hasExpired(): boolean {
    return this.#context.clock.now() > this.#notAfter;
  }

  loaded(certificate: string): void {
    this.#notAfter = validityOf(new X509Certificate(certificate)).notAfter;
    this.#nextReportAt = 0;
  }

  async run(): Promise<void> {
    const { clock, signal } = this.#context;
    while (!signal.aborted) {
      if (this.hasExpired && clock.now() >= this.#nextReportAt) await this.#report();
      await clock.sleep(CHECK_MS, signal);
    }
  }

  async #report(): Promise<void> {
    const { cluster, clock, log } = this.#context;
    const now = new Date(clock.now());
    const message = `its certificate expired at ${timestamp(this.#notAfter)}, so it is unready. The issuer renews the Secret ${WEBHOOK_SECRET}, and the kubelet delivers it: check that ${ISSUER_SERVICE} runs and read its log, then check the kubelet and the clock of this pod's node`;
    log.error({ reason: WEBHOOK_EXPIRED }, message);
    this.#nextReportAt = now.getTime() + REPEAT_MS;
    try {
      await cluster.create(EVENTS, {
        metadata: { namespace: this.#pod.namespace, name: `${this.#pod.name}.${now.getTime()}` },
        involvedObject: { apiVersion: 'v1', kind: 'Pod', ...this.#pod },
        type: 'Warning',
        reason: WEBHOOK_EXPIRED,
        message,
        source: { component: WEBHOOK_SERVICE },
        count: 1,
        firstTimestamp: now,
        lastTimestamp: now,
      });
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'cannot record an Event');
      this.#nextReportAt = now.getTime() + RETRY_MS;
    }
  }
}
