import type { X509Certificate } from 'node:crypto';
import { fromBase64 } from '../../../kube/secrets.ts';
import { bundlePem, validityOf } from '../../../shared/x509/certificate.ts';
import { readCertificates } from '../../ca/imported/tls-secret.ts';
import type { SourceContext } from '../source.ts';
import { StoredCopy } from '../stored-copy.ts';

const KEY = 'ca.crt';

/** The roots that a signer has returned with good answers. They are stored, so that every replica trusts the same. */
export class LearnedRoots {
  readonly #context: SourceContext;
  readonly #copy: StoredCopy;
  #lastGood: X509Certificate[] = [];

  constructor(context: SourceContext) {
    this.#context = context;
    this.#copy = new StoredCopy(context, 'roots');
  }

  read(): X509Certificate[] {
    const data = this.#copy.read();
    try {
      this.#lastGood = data ? readCertificates(fromBase64(data[KEY]), KEY) : [];
    } catch {
      // Running pods keep their trust, and the next good answer fixes the Secret.
    }
    return this.#lastGood.filter((root) => validityOf(root).notAfter > this.#context.clock.now());
  }

  /** Records that a Secret of release 0.1.0, or from a backup, now belongs to this class. */
  async adopt(): Promise<void> {
    const data = this.#copy.read();
    if (data) await this.#copy.write({ [KEY]: fromBase64(data[KEY]) });
  }

  async add(root: X509Certificate): Promise<void> {
    await this.#copy.write({ [KEY]: bundlePem([...this.read(), root]) });
    if (this.#copy.warning) throw new Error(this.#copy.warning.message);
  }
}
