/**
 * A token locks after a few wrong PINs, so each version of the PIN's Secret gets one wrong try in all: across replicas,
 * restarts and classes. Whoever logs in first takes a lease in a Secret of ours, and records the outcome there.
 * Some tokens answer a wrong PIN with a general error, so a PIN that has never worked rests after any failure.
 */
import type { V1Secret } from '@kubernetes/client-node';
import { fromBase64, swapSecret } from '../../../kube/secrets.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { digest } from '../../runtime/digest.ts';
import { secretLine, spaceHint, versionOf } from '../password.ts';
import type { SourceContext } from '../source.ts';
import { FINAL_TRY } from './messages.ts';
import type { TokenProcess } from './token-process.ts';

export class PinRejected extends Error {}
export class OnFinalTry extends PinRejected {}

/** What has become of the logins with one version of the PIN's Secret. */
interface History {
  version: string;
  hasWorked: boolean;
  /** Since the last success. */
  failures: number;
  /** When the last login ended, and its error if it had one. */
  at: number;
  code: string;
}

const UNTRIED = { hasWorked: false, failures: 0, at: 0, code: '' };
const PIN_KEY = 'pin';
const REJECTION = /^CKR_PIN_(INCORRECT|INVALID|LEN_RANGE|EXPIRED|LOCKED)$/;
/** This time is longer than a login can take. It matters only if the replica that holds the lock dies. */
const LEASE_MS = 20_000;
const POLL_MS = 100;
/** Each further failure makes the rest four times as long. */
const FIRST_REST_MS = 15 * 60_000;

export class Login {
  readonly #context: SourceContext;
  readonly #pinSecret: string;
  readonly #record: { namespace: string; name: string };
  /** Also kept here, in case the record cannot be written. */
  #history: History | undefined;

  constructor(context: SourceContext, { tokenLabel, pinSecret }: { tokenLabel: string; pinSecret: string }) {
    this.#context = context;
    this.#pinSecret = pinSecret;
    const name = `podtls-login-${digest(`${pinSecret}/${tokenLabel}`).slice(0, 16)}`;
    this.#record = { namespace: context.settings.namespace, name };
  }

  /** Throws if the PIN is missing, or must not be tried now. */
  readPin(): { pin: string; history: History } {
    const { own, settings, clock } = this.#context;
    const secret = own.secret(this.#pinSecret);
    const where = `the Secret ${settings.namespace}/${this.#pinSecret}`;
    const pin = secretLine(secret, PIN_KEY);
    if (!pin) throw new Error(`${where} must hold the PIN under the key ${PIN_KEY}, as UTF-8 text`);
    const history = this.#historyOf(versionOf(secret));
    const { hasWorked, failures, at, code } = history;
    const subject = `the PIN in ${where}${spaceHint(pin)} (${code})`;
    if (REJECTION.test(code))
      throw new PinRejected(
        `it refused ${subject}. Tokens lock, so the PIN is not tried again until that Secret changes`,
      );
    const restsUntil = at + FIRST_REST_MS * 4 ** (failures - 1);
    if (hasWorked || failures === 0 || clock.now() >= restsUntil) return { pin, history };
    throw new PinRejected(
      `a login failed with ${subject}, which has never worked. Tokens lock, so the PIN is not tried again until that Secret changes, or until ${timestamp(restsUntil)}`,
    );
  }

  async logIn(token: TokenProcess): Promise<void> {
    const { pin, history, lease } = await this.#takeLease();
    const mayUseFinalTry = history.hasWorked && history.failures === 0;
    const failure = await token.call({ call: 'login', pin, mayUseFinalTry }).then(
      () => undefined,
      // Some modules log in once for the whole machine.
      (error: Error) => (messageOf(error) === 'CKR_USER_ALREADY_LOGGED_IN' ? undefined : error),
    );
    const code = failure ? messageOf(failure) : '';
    const outcome = failure ? { failures: history.failures + 1 } : { failures: 0, hasWorked: true };
    this.#history = code === FINAL_TRY ? history : { ...history, ...outcome, code, at: this.#context.clock.now() };
    await this.#release(lease, this.#history);
    if (!failure) return;
    if (code === FINAL_TRY)
      throw new OnFinalTry(
        "one more wrong PIN would lock it, so podtls does not log in. Check the PIN, and log in once with the vendor's tool, which resets the count",
      );
    this.readPin();
    throw failure;
  }

  #historyOf(version: string): History {
    const stored = readHistories(this.#context.own.secret(this.#record.name));
    const known = [this.#history, ...stored].flatMap((each) => (each?.version === version ? each : []));
    const [latest] = known.sort((a, b) => b.at - a.at);
    return known.find(({ code }) => REJECTION.test(code)) ?? latest ?? { ...UNTRIED, version };
  }

  async #takeLease(): Promise<{ pin: string; history: History; lease: V1Secret }> {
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

  async #release(lease: V1Secret, history: History): Promise<void> {
    const { cluster, log, className } = this.#context;
    await swapSecret(cluster, this.#record, lease, { ...fieldsOf(history), leasedAt: '' }).catch((error) =>
      log.warn({ class: className, error: messageOf(error) }, "cannot record the outcome of a token's login"),
    );
  }
}

/** A refusal has fields of its own, which no later login overwrites, and which release 0.2.0 reads and writes too. */
function fieldsOf({ version, hasWorked, failures, at, code }: History): Record<string, string> {
  if (REJECTION.test(code)) return { rejectedVersion: version, code };
  return { version, hasWorked: `${hasWorked}`, failures: `${failures}`, at: `${at}`, error: code };
}

function readHistories(record: V1Secret | undefined): History[] {
  const field = (name: string): string => fromBase64(record?.data?.[name]);
  const [failures = 0, at = 0] = ['failures', 'at'].map((name) => Number(field(name)) || 0);
  return [
    { ...UNTRIED, version: field('rejectedVersion'), code: field('code') },
    { version: field('version'), hasWorked: field('hasWorked') === 'true', failures, at, code: field('error') },
  ];
}
