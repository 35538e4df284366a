/**
 * A Secret in which podtls remembers something for one class. It outlives the class, so it records where it came from,
 * and a later class of that name gets nothing from it.
 */

import type { V1ObjectMeta, V1Secret } from '@kubernetes/client-node';
import { z } from 'zod';
import { fromBase64, lacksOurLabel, swapSecret, toBase64 } from '../../kube/secrets.ts';
import { messageOf } from '../../shared/values/errors.ts';
import type { SourceContext, Warning } from './source.ts';

const ORIGIN_KEY = 'origin.json';

/** `copy` is the UID of this Secret, from its second write on. Under another UID, it was restored from a backup. */
const storedOrigin = z.object({ class: z.string(), source: z.string(), copy: z.string().optional() });

export class StoredCopy {
  readonly name: string;
  /** Set while the last write has failed. */
  warning: Warning | undefined;
  readonly #context: SourceContext;
  readonly #class: V1ObjectMeta;

  /** The Secret is `podtls-KIND-CLASS`. */
  constructor(context: SourceContext, kind: string) {
    this.#context = context;
    this.#class = context.own.classes.get(context.className)?.metadata ?? {};
    this.name = `podtls-${kind}-${context.className}`;
  }

  /** The stored copy's data in base64, if the copy was made for this class and this `source`. */
  read(source = ''): Record<string, string> | undefined {
    const secret = this.#context.own.secret(this.name);
    return secret && this.#isOurs(secret, source) ? secret.data : undefined;
  }

  /** Returns whether the Secret holds these values now. It never throws, since signing must not wait for a copy. */
  async write(values: Record<string, string | Buffer>, source = ''): Promise<boolean> {
    const { own, cluster, settings, log, signal } = this.#context;
    // The class is gone, and another may have its name by now.
    if (signal.aborted) return false;
    const seen = own.secret(this.name);
    const origin = JSON.stringify({ class: this.#class.uid, source, copy: seen?.metadata?.uid });
    const wanted = { ...values, [ORIGIN_KEY]: origin };
    const isStored = Object.entries(wanted).every(([key, value]) => toBase64(value) === (seen?.data?.[key] ?? ''));
    try {
      const ref = { namespace: settings.namespace, name: this.name };
      const result = (isStored && !lacksOurLabel(seen)) || (await swapSecret(cluster, ref, seen, wanted));
      this.warning = undefined;
      return Boolean(result);
    } catch (error) {
      const message = `the Secret ${settings.namespace}/${this.name} cannot be written, so a restart may lose what it should hold: ${messageOf(error)}`;
      log.warn({ secret: this.name, error: messageOf(error) }, 'cannot store a copy yet');
      this.warning = { type: 'StateStored', reason: 'CopyNotStored', message };
      return false;
    }
  }

  #isOurs({ metadata, data }: V1Secret, source: string): boolean {
    const text = data?.[ORIGIN_KEY];
    // Release 0.1.0 recorded no origin. A copy that is older than the class was made for an earlier one.
    if (text === undefined) return createdAt(metadata) >= createdAt(this.#class);
    try {
      const origin = storedOrigin.parse(JSON.parse(fromBase64(text)));
      const isRestored = origin.copy !== undefined && origin.copy !== metadata?.uid;
      return origin.source === source && (origin.class === this.#class.uid || isRestored);
    } catch {
      return false;
    }
  }
}

function createdAt(metadata: V1ObjectMeta | undefined): number {
  return new Date(metadata?.creationTimestamp ?? 0).getTime();
}
