import { hasStatus } from '../../../kube/cluster.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { hasSigned, type KeySet, keySetOf } from './key-set.ts';

/** While the API server answers, a key that the cluster has dropped is accepted for this long at most. */
const REFRESH_MS = 300_000;
const MAX_AGE_MS = 900_000;
/** Any caller can send a token with an unknown key ID, so such tokens cause a fetch of the keys only this often. */
const REFETCH_MS = 10_000;
/** Within this time the kubelet renews the issuer's own token, which then shows whether the signing key is published. */
const OWN_TOKEN_MS = 3_600_000;

/**
 * The public keys with which the API server signs service account tokens. Some clusters, such as EKS, publish other
 * keys than they sign with, so the keys count only while they verify the issuer's own token.
 */
export class SigningKeys {
  /** Why there are no keys to use, whenever there are none. */
  cause = '';
  readonly #runtime: Runtime;
  #held: (KeySet & { at: number }) | undefined;
  #unpublished: { keyId: unknown; at: number } | undefined;
  #fetching: Promise<void> | undefined;
  #triedAt = -Infinity;
  #pauseMs = REFETCH_MS;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Undefined if tokens must go to TokenReview. */
  async current(): Promise<KeySet | undefined> {
    if (this.#runtime.settings.tokenVerification === 'review') {
      this.cause = 'the Helm value issuer.tokenVerification is "review"';
      return undefined;
    }
    const usable = this.#usable();
    if (!usable) return this.refetched();
    if (this.#since(usable.at) >= REFRESH_MS) void this.refetched();
    return usable;
  }

  async refetched(): Promise<KeySet | undefined> {
    if (this.#since(this.#triedAt) >= this.#pauseMs) {
      this.#triedAt = this.#runtime.clock.now();
      this.#fetching = this.#fetch();
    }
    await this.#fetching;
    return this.#usable();
  }

  /** The API server has accepted a token with this key ID. The keys do not count until they include it. */
  noteUnpublished(keyId: unknown): void {
    this.#unpublished = { keyId, at: this.#runtime.clock.now() };
    this.cause = 'the API server accepts a signing key that it does not publish';
  }

  #usable(): (KeySet & { at: number }) | undefined {
    const { keyId, at } = this.#unpublished ?? {};
    const isIncomplete = this.#since(at) < OWN_TOKEN_MS && !this.#held?.keyIds.includes(keyId);
    return this.#since(this.#held?.at) < MAX_AGE_MS && !isIncomplete ? this.#held : undefined;
  }

  async #fetch(): Promise<void> {
    const { cluster, clock, log } = this.#runtime;
    try {
      const published = await cluster.tokenIssuer();
      const keySet = keySetOf(published);
      if (await hasSigned(keySet, published.ownToken ?? '')) {
        this.#held = { ...keySet, at: clock.now() };
        this.#pauseMs = REFETCH_MS;
      } else this.#giveUp("the keys that the API server publishes do not verify the issuer's own token");
    } catch (error) {
      if (hasStatus(error, 403, 404)) return this.#giveUp('the API server does not publish its signing keys');
      this.cause = "the API server's signing keys cannot be read";
      log.warn({ error: messageOf(error) }, this.cause);
    }
  }

  #giveUp(cause: string): void {
    this.cause = cause;
    this.#held = undefined;
    this.#pauseMs = REFRESH_MS;
  }

  /** A clock that was set back must not make keys last longer. */
  #since(time = -Infinity): number {
    return Math.abs(this.#runtime.clock.now() - time);
  }
}
