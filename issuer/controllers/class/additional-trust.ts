/** The roots of `spec.additionalTrust`. The last good ones are stored, so a bad update stops no replica, old or new. */

import type { X509Certificate } from 'node:crypto';
import type { V1ConfigMap } from '@kubernetes/client-node';
import { fromBase64 } from '../../../kube/secrets.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { bundlePem, parseCertificates } from '../../../shared/x509/certificate.ts';
import { readCertificateFile } from '../../ca/imported/ca-files.ts';
import type { Bundle } from '../../ca/imported/tls-secret.ts';
import { withoutRestricted } from '../../ca/imported/trust-marks.ts';
import { rootWeaknesses } from '../../ca/imported/weaknesses.ts';
import { own as ownValue } from '../../cache/objects.ts';
import type { Policy } from '../../policy/policy.ts';
import { caWarnings } from '../../sources/ca-warnings.ts';
import type { SourceContext, Warning } from '../../sources/source.ts';
import { StoredCopy } from '../../sources/stored-copy.ts';
import type { Health } from './status.ts';

const KEY = 'ca.crt';
/** A large bundle is slow to parse, and every class is reconciled at each change in podtls's namespace. */
const parsed = new WeakMap<V1ConfigMap, Map<string, Bundle | InvalidValue>>();

export interface AdditionalRoots {
  /** Undefined if the entries have never been readable. */
  roots: X509Certificate[] | undefined;
  problem?: Health['problem'];
  warnings: Warning[];
}

export class AdditionalTrust {
  readonly #context: SourceContext;
  readonly #copy: StoredCopy;
  #roots: X509Certificate[] | undefined;
  #restricted: X509Certificate[] = [];
  #isStored = true;

  constructor(context: SourceContext) {
    this.#context = context;
    this.#copy = new StoredCopy(context, 'additional-trust');
  }

  async reconcile({ additionalTrust }: Policy): Promise<AdditionalRoots> {
    let cause: string | undefined;
    try {
      const bundles = additionalTrust.map((entry) => this.#read(entry));
      this.#restricted = bundles.flatMap(({ restricted }) => restricted);
      this.#roots = withoutRestricted(
        bundles.flatMap(({ certificates }) => certificates),
        this.#restricted,
      );
      this.#isStored = false;
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      cause = error.message;
    }
    const stored = this.#copy.read();
    if (!this.#roots && stored) {
      this.#roots = readStored(stored);
      // A copy that was restored from a backup is written once, which records this class as its owner.
      this.#isStored = false;
    }
    const roots = this.#roots;
    const isNeeded = stored !== undefined || additionalTrust.length > 0;
    // Replicas may remember different roots after a bad update, and must not overwrite each other's for ever.
    if (roots && isNeeded && !(stored && this.#isStored))
      this.#isStored = await this.#copy.write({ [KEY]: bundlePem(roots) });
    const outcome = roots ? 'The class goes on with its last good roots' : 'Nothing is issued until it is fixed';
    return {
      roots,
      problem: cause ? { reason: 'TrustMissing', message: `spec.additionalTrust: ${cause}. ${outcome}` } : undefined,
      warnings: [
        ...caWarnings('spec.additionalTrust', {
          weaknesses: roots?.flatMap(rootWeaknesses) ?? [],
          restricted: this.#restricted,
        }),
        ...(this.#copy.warning && isNeeded ? [this.#copy.warning] : []),
      ],
    };
  }

  #read({ configMapName, key }: Policy['additionalTrust'][0]): Bundle {
    const { own, settings } = this.#context;
    const configMap = own.configMap(configMapName);
    const where = `the ConfigMap ${settings.namespace}/${configMapName}`;
    if (!configMap) throw new InvalidValue(`${where} does not exist: create it, or remove the entry`);
    const keys = parsed.get(configMap) ?? new Map<string, Bundle | InvalidValue>();
    const bundle = keys.get(key) ?? readKey(configMap, key, `the key ${key} of ${where}`);
    parsed.set(configMap, keys.set(key, bundle));
    if (bundle instanceof InvalidValue) throw bundle;
    return bundle;
  }
}

function readKey({ data, binaryData }: V1ConfigMap, key: string, where: string): Bundle | InvalidValue {
  // kubectl puts a file that is not UTF-8 into binaryData.
  const bytesOf = (name: string): Buffer => {
    const text = ownValue(data, name);
    return text ? Buffer.from(text) : Buffer.from(ownValue(binaryData, name) ?? '', 'base64');
  };
  try {
    const password = bytesOf('password');
    return readCertificateFile(bytesOf(key), where, password.length > 0 ? password : undefined);
  } catch (error) {
    if (error instanceof InvalidValue) return error;
    throw error;
  }
}

function readStored(data: Record<string, string>): X509Certificate[] | undefined {
  try {
    return parseCertificates(fromBase64(data[KEY]));
  } catch {
    return undefined;
  }
}
