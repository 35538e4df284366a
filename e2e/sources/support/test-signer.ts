/** Stands in for a signer's controller, on the real API objects. OpenSSL does the signing. */
import { setTimeout as sleep } from 'node:timers/promises';
import { base64 } from '../../../test/support/pki.ts';
import { ApiError, type Cluster, defer, type Manifest } from '../../support/index.ts';

export type Kind = 'CertificateSigningRequest' | 'CertificateRequest';

export interface Answer {
  certificate?: string;
  ca?: string;
  /** Only a CertificateRequest can be Denied or Pending here: a CSR is approved by then. */
  verdict?: 'Denied' | 'Failed' | 'Pending';
}

export interface Seen {
  request: Manifest;
  csr: string;
  at: number;
}

/** `number` counts a pod's requests from 1. An empty answer is silence. */
export type Script = (csr: string, number: number) => Answer;

export class TestSigner {
  readonly #scripts = new Map<string, { script: Script; seen: Seen[] }>();
  readonly #handled = new Set<string>();

  constructor(
    private readonly cluster: Cluster,
    private readonly kind: Kind,
  ) {
    let running = true;
    const done = (async () => {
      for (; running; await sleep(250)) {
        for (const request of await this.requests()) await this.#handle(request);
      }
    })();
    defer(() => {
      running = false;
      return done;
    });
  }

  /** Answers the requests for the pod `NAMESPACE/NAME`, and gives the growing list of them. */
  serve(pod: string, script: Script): Seen[] {
    const seen: Seen[] = [];
    this.#scripts.set(pod, { script, seen });
    return seen;
  }

  requests(): Promise<Manifest[]> {
    return this.cluster.list(this.kind, { labelSelector: 'podtls.io/requester' });
  }

  async answer({ metadata, status }: Manifest, { certificate, ca, verdict }: Answer): Promise<void> {
    const message = `${verdict} by the test, for ${metadata.name}`;
    const conditions =
      this.kind === 'CertificateSigningRequest'
        ? [...status.conditions, { type: verdict, status: 'True', reason: 'Test', message }]
        : [{ type: 'Ready', status: 'False', reason: verdict, message }];
    const change = {
      ...(verdict && { conditions }),
      ...(certificate && { certificate: base64(certificate) }),
      ...(ca && { ca: base64(ca) }),
    };
    await this.cluster
      .in(metadata.namespace)
      .patch(this.kind, `${metadata.name}/status`, { status: change })
      .catch((error) => {
        if (!(error instanceof ApiError && error.status === 404)) throw error;
      });
  }

  async #handle(request: Manifest): Promise<void> {
    const { metadata, spec, status } = request;
    const served = this.#scripts.get(metadata.annotations['podtls.io/pod']);
    const isApproved = this.kind === 'CertificateRequest' || status?.conditions?.[0]?.type === 'Approved';
    if (!served || !isApproved || this.#handled.has(metadata.uid)) return;
    this.#handled.add(metadata.uid);
    const csr = Buffer.from(spec.request, 'base64').toString();
    const at = Date.parse(metadata.creationTimestamp);
    await this.answer(request, served.script(csr, served.seen.push({ request, csr, at })));
  }
}
