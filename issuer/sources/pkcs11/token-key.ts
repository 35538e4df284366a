import type { KeyObject } from 'node:crypto';
import { join } from 'node:path';
import { quote } from '../../../shared/values/errors.ts';
import { utf8 } from '../../../shared/x509/der.ts';
import { type RemoteSigner, verifyDer } from '../../../shared/x509/keys.ts';
import type { SourceContext } from '../source.ts';
import { Login, OnFinalTry } from './login.ts';
import type { TokenCall } from './messages.ts';
import { tokenSigner } from './signature.ts';
import { TokenHung, TokenProcess } from './token-process.ts';

export interface KeyPlace {
  tokenLabel: string;
  keyLabel: string;
  pinSecret: string;
}

export class KeyMismatch extends Error {}

/** After a failure to open the key, calls fail at once for this long. */
const RETRY_MS = 3000;
/** For a failure that only a person can end. A fix of the Secret or the class does not wait for it. */
const SLOW_RETRY_MS = 60_000;
const CHECK_MS = 15_000;
/** No verifier can take this for a certificate or a revocation list. */
const PROOF = utf8('podtls checks that this key belongs to the CA certificate');

/** A CA's key in a token. It opens a session when one is needed, and a new one when that is lost. */
export class TokenKey {
  readonly signer: RemoteSigner;
  /** Whether the key has ever been shown to match the certificate. */
  proven = false;
  /** Why the last attempt to open the key failed. */
  failure: Error | undefined;
  readonly #context: SourceContext;
  readonly #place: KeyPlace;
  readonly #publicKey: KeyObject;
  readonly #login: Login;
  readonly #changed: () => void;
  #session: Promise<TokenProcess> | undefined;
  #retryAt = 0;
  #checkAt = 0;
  #closed = false;

  /** `changed` is called when `proven` or `failure` has changed. */
  constructor(context: SourceContext, place: KeyPlace, publicKey: KeyObject, changed: () => void) {
    this.#context = context;
    this.#place = place;
    this.#publicKey = publicKey;
    this.#login = new Login(context, place);
    this.#changed = changed;
    this.signer = tokenSigner(publicKey, (mechanism, data) => this.#call({ call: 'sign', mechanism, data }));
  }

  /** Opens or checks the session in the background, if that is due. Gives the time at which it is next due. */
  check(): number {
    const now = this.#context.clock.now();
    const dueAt = this.failure ? this.#retryAt : this.#checkAt;
    if (now < dueAt) return dueAt;
    this.#checkAt = now + CHECK_MS;
    // A failure shows in `failure`.
    this.#call({ call: 'check' }).catch(() => {});
    return now + (this.failure ? RETRY_MS : CHECK_MS);
  }

  close(): void {
    this.#closed = true;
    this.#drop(this.#session);
  }

  async #call(call: TokenCall, mayRepeat = true): Promise<Buffer> {
    const session = this.#open();
    const token = await session;
    try {
      return await token.call(call);
    } catch (error) {
      const isFinal = error instanceof TokenHung || !mayRepeat;
      if (isFinal && session === this.#session) this.#report(error as Error);
      this.#drop(session);
      if (isFinal) throw error;
      // Modules name a lost session in many ways, and some need a new process to reconnect.
      return this.#call(call, false);
    }
  }

  #open(): Promise<TokenProcess> {
    if (this.#closed) return Promise.reject(new Error('the class has just changed its key'));
    // While a token that has failed is tried again, no pod waits for it.
    if (this.failure && (this.#session || this.#context.clock.now() < this.#retryAt))
      return Promise.reject(this.failure);
    this.#session ??= this.#connect().then(
      (token) => {
        this.proven = true;
        this.#report(undefined);
        return token;
      },
      (error: Error) => {
        this.#session = undefined;
        this.#report(error);
        throw error;
      },
    );
    return this.#session;
  }

  async #connect(): Promise<TokenProcess> {
    const { pkcs11Module: module = '', pkcs11Program = join(__dirname, 'pkcs11.cjs') } = this.#context.settings;
    const { tokenLabel, keyLabel } = this.#place;
    this.#login.readPin();
    const token = new TokenProcess(pkcs11Program, this.#context.clock);
    try {
      await token.call({ call: 'open', module, tokenLabel });
      await this.#login.logIn(token);
      await token.call({
        call: 'findKey',
        keyLabel,
        keyType: this.#publicKey.asymmetricKeyType === 'rsa' ? 'RSA' : 'EC',
      });
      await this.#prove(token);
      return token;
    } catch (error) {
      token.close();
      throw error;
    }
  }

  async #prove(token: TokenProcess): Promise<void> {
    const signer = tokenSigner(this.#publicKey, (mechanism, data) => token.call({ call: 'sign', mechanism, data }));
    if (verifyDer(await signer.sign(PROOF), this.#publicKey)) return;
    throw new KeyMismatch(`its key ${quote(this.#place.keyLabel)} does not match the certificate in tls.crt`);
  }

  #report(failure: Error | undefined): void {
    this.failure = failure;
    const needsPerson = failure instanceof KeyMismatch || failure instanceof OnFinalTry;
    this.#retryAt = this.#context.clock.now() + (needsPerson ? SLOW_RETRY_MS : RETRY_MS);
    this.#changed();
  }

  #drop(session: Promise<TokenProcess> | undefined): void {
    if (session === this.#session) this.#session = undefined;
    session?.then((token) => token.close()).catch(() => {});
  }
}
