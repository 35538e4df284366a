import type { X509Certificate } from 'node:crypto';
import { bundlePem, parseCertificates, validityOf } from '../../../shared/x509/certificate.ts';
import { fromBase64, swapSecret } from '../../kube/secrets.ts';
import type { SourceContext } from '../source.ts';

const KEY = 'ca.crt';

/** The roots that a signer has returned with good answers. They are stored, so that every replica trusts the same. */
export class LearnedRoots {
  readonly #context: SourceContext;
  readonly #name: string;

  constructor(context: SourceContext) {
    this.#context = context;
    this.#name = `podtls-roots-${context.className}`;
  }

  read(): X509Certificate[] {
    const { own, clock } = this.#context;
    return parseCertificates(fromBase64(own.secret(this.#name)?.data?.[KEY])).filter(
      (root) => validityOf(root).notAfter > clock.now(),
    );
  }

  async add(roots: X509Certificate[]): Promise<void> {
    const { own, cluster, settings } = this.#context;
    const known = this.read();
    const bundle = bundlePem([...known, ...roots]);
    if (bundle === bundlePem(known)) return;
    await swapSecret(cluster, { namespace: settings.namespace, name: this.#name }, own.secret(this.#name), {
      [KEY]: bundle,
    });
  }
}
