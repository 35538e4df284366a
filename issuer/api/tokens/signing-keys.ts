import { createLocalJWKSet, type JWTVerifyGetKey } from 'jose';
import { hasStatus } from '../../../kube/cluster.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import type { Runtime } from '../../runtime/runtime.ts';

export interface KeySet {
  issuer: string;
  keyFor: JWTVerifyGetKey;
}

/** While the API server answers, a key that the cluster has dropped is accepted for this long at most. */
const REFRESH_MS = 300_000;
const MAX_AGE_MS = 900_000;
/** Any caller can send a token with an unknown key ID, so such tokens cause a fetch of the keys only this often. */
const REFETCH_MS = 10_000;

/** The public keys with which the API server signs service account tokens. */
export class SigningKeys {
  readonly #runtime: Runtime;
  #held: (KeySet & { at: number }) | undefined;
  #fetching: Promise<void> | undefined;
  #triedAt = -Infinity;
  #isServed = true;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Undefined if the cluster does not serve its keys, or has not for too long. */
  async current(): Promise<KeySet | undefined> {
    const age = this.#since(this.#held?.at);
    if (age < REFRESH_MS) return this.#held;
    if (age >= MAX_AGE_MS) return this.refetched();
    void this.refetched();
    return this.#held;
  }

  async refetched(): Promise<KeySet | undefined> {
    if (this.#since(this.#triedAt) >= (this.#isServed ? REFETCH_MS : REFRESH_MS)) {
      this.#triedAt = this.#runtime.clock.now();
      this.#fetching = this.#fetch();
    }
    await this.#fetching;
    return this.#since(this.#held?.at) < MAX_AGE_MS ? this.#held : undefined;
  }

  async #fetch(): Promise<void> {
    const { cluster, clock, log } = this.#runtime;
    try {
      const { issuer, keys } = await cluster.tokenIssuer();
      this.#held = { issuer, keyFor: createLocalJWKSet({ keys }), at: clock.now() };
      this.#isServed = true;
    } catch (error) {
      this.#isServed = !hasStatus(error, 403, 404);
      if (!this.#isServed) this.#held = undefined;
      log.warn(
        { error: messageOf(error) },
        "cannot read the cluster's signing keys: without them, tokens go to TokenReview",
      );
    }
  }

  /** A clock that was set back must not make keys last longer. */
  #since(time = -Infinity): number {
    return Math.abs(this.#runtime.clock.now() - time);
  }
}
