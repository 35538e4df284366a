/** Learns which pod a token is bound to, and remembers that for a while. */
import { decodeJwt, decodeProtectedHeader } from 'jose';
import type { TokenVerification } from '../../../kube/resources.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { digest } from '../../runtime/digest.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Caller, Verdict } from './caller.ts';
import { TokenReviewer } from './review.ts';
import { SigningKeys } from './signing-keys.ts';
import { UnknownKey, verifyToken } from './verify.ts';

const MAX_TOKEN_LENGTH = 8192;
const REMEMBER_MS = 600_000;
/** Any caller can name an unknown key, so only one such token in this time is reviewed. */
const SAMPLE_MS = 10_000;

export class TokenAuthenticator {
  readonly #runtime: Runtime;
  readonly #keys: SigningKeys;
  readonly #reviewer: TokenReviewer;
  /** By the token's digest, oldest first. An editor can make tokens without end, so their number is bounded. */
  readonly #verdicts = new Map<string, Verdict>();
  #sampledAt = -Infinity;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#keys = new SigningKeys(runtime);
    this.#reviewer = new TokenReviewer(runtime);
  }

  async callerOf(authorization: string | undefined, address: string): Promise<Caller> {
    const [, token] = /^Bearer +(\S+)$/i.exec(authorization ?? '') ?? [];
    if (!token) throw new Refusal('TokenMissing', "send the pod's projected token as a bearer token");
    if (token.length > MAX_TOKEN_LENGTH)
      throw new Refusal('TokenInvalid', 'the token is too long to be a service account token');

    const key = digest(token);
    const now = this.#runtime.clock.now();
    const known = this.#verdicts.get(key);
    if (known && now < known.until) return known.caller;

    const { caller, until: expiry } = await this.#verify(token, address, now);
    // Jittered, so that pods which started together are not always checked at the same moment.
    const until = Math.min(now + REMEMBER_MS * (1 - Math.random() / 4), expiry);
    this.#verdicts.delete(key);
    this.#verdicts.set(key, { caller, until });
    if (this.#verdicts.size > 2 * this.#runtime.settings.maxPolls) this.#dropOlderHalf();
    return caller;
  }

  async verification(): Promise<TokenVerification> {
    return (await this.#keys.current())
      ? { method: 'keys', reason: "the keys that the API server publishes verify the issuer's own token" }
      : { method: 'review', reason: this.#keys.cause };
  }

  async #verify(token: string, address: string, now: number): Promise<Verdict> {
    try {
      return (await verifyToken(token, this.#keys, now)) ?? (await this.#review(token, address));
    } catch (error) {
      if (!(error instanceof UnknownKey) || Math.abs(now - this.#sampledAt) < SAMPLE_MS) throw error;
      // The cluster may have begun to sign with an unpublished key since the issuer's own token was made.
      this.#sampledAt = now;
      const verdict = await this.#review(token, address);
      this.#keys.noteUnpublished(decodeProtectedHeader(token).kid);
      return verdict;
    }
  }

  async #review(token: string, address: string): Promise<Verdict> {
    return { caller: await this.#reviewer.review(token, address), until: (decodeJwt(token).exp ?? 0) * 1000 };
  }

  #dropOlderHalf(): void {
    for (const key of [...this.#verdicts.keys()].slice(0, this.#verdicts.size / 2)) this.#verdicts.delete(key);
  }
}
