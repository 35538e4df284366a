/**
 * A token locks after a few wrong PINs, so each version of the PIN's Secret gets one wrong try in all: across replicas,
 * restarts and classes. Whoever logs in first takes a lease in a Secret of ours, and records there a PIN that was refused.
 */
import type { V1Secret } from '@kubernetes/client-node';
import { fromBase64, swapSecret } from '../../../kube/secrets.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { digest } from '../../runtime/digest.ts';
import { secretLine, spaceHint, versionOf } from '../password.ts';
import type { SourceContext } from '../source.ts';
import type { TokenProcess } from './token-process.ts';

export class PinRejected extends Error {}

const PIN_KEY = 'pin';
const REJECTION = /^CKR_PIN_(INCORRECT|INVALID|LEN_RANGE|EXPIRED|LOCKED)$/;
/** This time is longer than a login can take. It matters only if the replica that holds the lock dies. */
const LEASE_MS = 20_000;
const POLL_MS = 100;

export class Login {
  readonly #context: SourceContext;
  readonly #pinSecret: string;
  readonly #record: { namespace: string; name: string };
  /** Also kept here, in case the record cannot be written. */
  #rejected: { version: string; code: string } | undefined;

  constructor(context: SourceContext, { tokenLabel, pinSecret }: { tokenLabel: string; pinSecret: string }) {
    this.#context = context;
    this.#pinSecret = pinSecret;
    const name = `podtls-login-${digest(`${pinSecret}/${tokenLabel}`).slice(0, 16)}`;
    this.#record = { namespace: context.settings.namespace, name };
  }

  /** Throws if the PIN is missing, or must not be tried again. */
  readPin(): { pin: string; version: string } {
    const { own, settings } = this.#context;
    const secret = own.secret(this.#pinSecret);
    const where = `the Secret ${settings.namespace}/${this.#pinSecret}`;
    const pin = secretLine(secret, PIN_KEY);
    if (!pin) throw new Error(`${where} must hold the PIN under the key ${PIN_KEY}, as UTF-8 text`);
    const version = versionOf(secret);
    const record = own.secret(this.#record.name)?.data;
    const stored = { version: fromBase64(record?.rejectedVersion), code: fromBase64(record?.code) };
    const rejected = [this.#rejected, stored].find((each) => each?.version === version);
    if (!rejected) return { pin, version };
    throw new PinRejected(
      `it refused the PIN in ${where}${spaceHint(pin)} (${rejected.code}). Tokens lock, so the PIN is not tried again until that Secret changes`,
    );
  }

  async logIn(token: TokenProcess): Promise<void> {
    const { pin, version, lease } = await this.#takeLease();
    try {
      await token.call({ call: 'login', pin });
    } catch (error) {
      const code = messageOf(error);
      if (REJECTION.test(code)) this.#rejected = { version, code };
      // Some modules log in once for the whole machine.
      else if (code !== 'CKR_USER_ALREADY_LOGGED_IN') throw error;
    } finally {
      await this.#release(lease, this.#rejected?.version === version ? this.#rejected : undefined);
    }
    if (this.#rejected?.version === version) this.readPin();
  }

  async #takeLease(): Promise<{ pin: string; version: string; lease: V1Secret }> {
    const { own, cluster, clock, signal } = this.#context;
    for (;;) {
      signal.throwIfAborted();
      const read = this.readPin();
      const seen = own.secret(this.#record.name);
      const isHeld = Math.abs(clock.now() - Number(fromBase64(seen?.data?.leasedAt))) < LEASE_MS;
      const lease = !isHeld && (await swapSecret(cluster, this.#record, seen, { leasedAt: `${clock.now()}` }));
      if (lease) return { ...read, lease };
      await clock.sleep(POLL_MS, signal);
    }
  }

  async #release(lease: V1Secret, rejected: { version: string; code: string } | undefined): Promise<void> {
    const { cluster, log, className } = this.#context;
    const outcome = rejected && { rejectedVersion: rejected.version, code: rejected.code };
    await swapSecret(cluster, this.#record, lease, { leasedAt: '', ...outcome }).catch((error) =>
      log.warn({ class: className, error: messageOf(error) }, "cannot record the outcome of a token's login"),
    );
  }
}
