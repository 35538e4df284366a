/** Reads and writes a class's ledger of evidence, by compare-and-swap on its ConfigMap. */

import { isDeepStrictEqual } from 'node:util';
import type { V1ConfigMap } from '@kubernetes/client-node';
import { ignoring } from '../../../kube/cluster.ts';
import { CLASSES, CONFIG_MAPS } from '../../../kube/resources.ts';
import { MANAGED_BY_US } from '../../../kube/secrets.ts';
import type { Ledger } from '../../evidence/ledger.ts';
import { ledgerName, readLedger, writeLedger } from '../../evidence/ledger.ts';
import type { SourceContext } from '../../sources/source.ts';

export class LedgerStore {
  readonly #context: SourceContext;
  #seen: V1ConfigMap | undefined;
  /** Our own last write, which counts until the informer has caught up with it. */
  #written: V1ConfigMap | undefined;
  #ledger = readLedger();

  constructor(context: SourceContext) {
    this.#context = context;
  }

  /** If the ConfigMap is deleted, the last ledger stays, and is written again. */
  read(): Ledger {
    const { own, className } = this.#context;
    const cached = own.configMap(ledgerName(className));
    if (cached !== this.#seen) {
      this.#seen = cached;
      this.#written = undefined;
      if (cached) this.#ledger = readLedger(cached.data);
    }
    return this.#ledger;
  }

  /** Replaces what `read` last returned. Returns false if another replica wrote first. */
  async write(ledger: Ledger): Promise<boolean> {
    const { cluster, own, settings, className } = this.#context;
    const present = this.#written ?? this.#seen;
    const data = writeLedger(ledger);
    if (isDeepStrictEqual(data, present?.data ?? {})) return true;

    const { apiVersion, kind } = CLASSES;
    const uid = own.classes.get(className)?.metadata?.uid ?? '';
    const metadata = {
      namespace: settings.namespace,
      name: ledgerName(className),
      labels: MANAGED_BY_US,
      ownerReferences: [{ apiVersion, kind, name: className, uid }],
    };
    const seen = this.#seen;
    const writing = present
      ? cluster.replace(CONFIG_MAPS, { ...present, data })
      : cluster.create(CONFIG_MAPS, { metadata, data });
    const written = await writing.catch(ignoring(404, 409));
    if (written && this.#seen === seen) {
      this.#written = written;
      this.#ledger = ledger;
    }
    return written !== undefined;
  }
}
