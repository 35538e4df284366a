/** Submits request objects to an external signer. Each is fresh, serves one key, and is deleted afterwards. */

import { randomBytes } from 'node:crypto';
import { ApiError, type KubeObject, keyOf, type Ref, type Resource, refOf } from '../../../kube/cluster.ts';
import { Informer, withoutManagedFields } from '../../../kube/informer.ts';
import { LIMITS } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { type Claim, ConcurrencyLimiter } from '../../budgets/concurrency-limiter.ts';
import { Topics } from '../../cache/topics.ts';
import type { IssuanceRequest } from '../../names/request.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { SourceWatches } from '../source.ts';

/** The value of this label is podtls's namespace. */
const REQUESTER_LABEL = 'podtls.io/requester';
export const SIGNER_TIMEOUT_MS = 30_000;
/** Nobody waits for a request of this age any more: its issuer has crashed. */
const ABANDONED_MS = SIGNER_TIMEOUT_MS + 5000;

export interface Exchange<T, Answer> {
  /** The object, less its metadata. */
  request: T;
  annotations: Record<string, string>;
  approve?(created: T): Promise<unknown>;
  /** Undefined while pending. Throws a Refusal for a request that was denied or failed. */
  read(object: T): Answer | undefined;
  /** The Refusal for a signer that stays silent. */
  silence(last: T | undefined): Refusal;
}

export class SignerClient<T extends KubeObject> {
  readonly informer: Informer<T, T>;
  readonly #runtime: Runtime;
  readonly #resource: Resource<T>;
  readonly #namespace: string | undefined;
  readonly #topics: Topics;
  /** One namespace may have a whole batch of outside machines at the signer. */
  readonly #requests = new ConcurrencyLimiter({
    what: 'requests to the external signer',
    total: 4 * LIMITS.csrsPerRequest,
    perNamespace: LIMITS.csrsPerRequest,
    waiting: 1000,
  });
  /** About 200 a second for one namespace. A request takes two or three. */
  readonly #calls = new ConcurrencyLimiter({
    what: 'API calls',
    total: 8,
    perNamespace: 4,
    waiting: Infinity,
    restMs: () => 15,
  });

  constructor(runtime: Runtime, resource: Resource<T>, namespace: string | undefined, settled: () => void) {
    this.#runtime = runtime;
    this.#topics = new Topics(runtime.clock);
    this.#resource = resource;
    this.#namespace = namespace;
    const scope = { namespace, label: { key: REQUESTER_LABEL, value: runtime.settings.namespace } };
    this.informer = new Informer(runtime, {
      resource,
      scope,
      trim: withoutManagedFields,
      changed: (key) => this.#topics.publish(key),
      settled,
    });
  }

  submit<Answer>(
    exchange: Exchange<T, Answer>,
    { pod, renewal }: IssuanceRequest,
    signal: AbortSignal,
  ): Promise<Answer> {
    const claim = { namespace: pod.namespace, urgent: renewal };
    return this.#requests.run({ ...claim, signal }, () => this.#submit(exchange, claim, signal));
  }

  async #submit<Answer>(exchange: Exchange<T, Answer>, claim: Claim, signal: AbortSignal): Promise<Answer> {
    const { cluster, settings } = this.#runtime;
    const ref = { namespace: this.#namespace, name: `podtls-${randomBytes(12).toString('hex')}` };
    const metadata = { ...ref, labels: { [REQUESTER_LABEL]: settings.namespace }, annotations: exchange.annotations };
    try {
      const created = await this.#calls.run(claim, () =>
        cluster.create(this.#resource, { ...exchange.request, metadata }),
      );
      const { approve } = exchange;
      if (approve) await this.#calls.run(claim, () => approve(created));
      return await this.#answerTo(ref, exchange, signal);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      // cert-manager's webhook quotes the whole CSR as bytes, which would push its reason out of the Event.
      const why = error.message.replaceAll(ref.name, 'podtls-…').replace(/\[\]byte\{[^}]*\}/g, '…');
      throw new Refusal('SignerFailed', `the issuer could not submit a ${this.#resource.kind}: ${why}`);
    } finally {
      await this.#calls.run(claim, () => this.#delete(ref));
    }
  }

  async dropAbandoned(): Promise<void> {
    const before = this.#runtime.clock.now() - ABANDONED_MS;
    const abandoned = this.informer
      .values()
      .filter(({ metadata }) => new Date(metadata?.creationTimestamp ?? 0).getTime() < before);
    for (const object of abandoned) await this.#delete(refOf(object));
  }

  async #answerTo<Answer>(ref: Ref, exchange: Exchange<T, Answer>, signal: AbortSignal): Promise<Answer> {
    const deadline = performance.now() + SIGNER_TIMEOUT_MS;
    for (;;) {
      const object = this.informer.get(ref.name, ref.namespace);
      const answer = object && exchange.read(object);
      if (answer) return answer;
      if (await this.#topics.wait(new Set([keyOf(ref)]), deadline - performance.now(), signal)) continue;
      signal.throwIfAborted();
      throw exchange.silence(object);
    }
  }

  async #delete(ref: Ref): Promise<void> {
    const { cluster, log } = this.#runtime;
    await cluster
      .delete(this.#resource, ref)
      .catch((error) => log.warn({ request: ref.name, error: messageOf(error) }, 'cannot delete a request yet'));
  }
}

/** `client` exists only if the chart has enabled the source, and so has granted its rights. */
export interface SignerWatches<T extends KubeObject> extends SourceWatches {
  client?: SignerClient<T>;
}

export function watchSigner<T extends KubeObject>(client: SignerClient<T> | undefined): SignerWatches<T> {
  return client ? { client, informers: [client.informer], cleanUp: () => client.dropAbandoned() } : { informers: [] };
}
