/** A CA whose key stays in a PKCS#11 token. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { InvalidValue, messageOf, quote } from '../../../shared/values/errors.ts';
import { type Authority, authorityOf, signLeafRemotely } from '../../../shared/x509/authority.ts';
import type { RemoteSigner } from '../../../shared/x509/keys.ts';
import { ConcurrencyLimiter } from '../../budgets/concurrency-limiter.ts';
import { MIN_LEAF_MS } from '../../ca/imported/constraints.ts';
import { type CheckedCa, checkKeylessCa } from '../../ca/imported/imported-ca.ts';
import { objectName } from '../../policy/fields.ts';
import { caWarnings } from '../ca-warnings.ts';
import { trackSigners } from '../imported-signers.ts';
import { checkConstraints, leafFor } from '../local-signing.ts';
import { versionOf } from '../password.ts';
import type {
  Signed,
  Signer,
  SigningJob,
  SourceContext,
  SourceInput,
  SourceKind,
  SourceState,
  SourceWatches,
} from '../source.ts';
import { SIGNER_DESCRIPTION, unusable } from '../source.ts';
import { PinRejected } from './login.ts';
import { NO_ADDON } from './messages.ts';
import { KeyMismatch, TokenKey } from './token-key.ts';

const label = z.string().trim().min(1, 'expected a label');
const pkcs11Spec = z.object({
  tokenLabel: label.refine((text) => Buffer.byteLength(text) <= 32, "a token's label has at most 32 bytes"),
  keyLabel: label,
  certificateSecret: objectName,
  pinSecret: objectName,
});

type Spec = z.output<typeof pkcs11Spec>;
type Shared = SourceWatches & { requeue(): void };
type Problem = SourceState['problem'];

/** A key, and the certificates that go with it. */
interface Pairing {
  /** Differs if the key must be opened anew. */
  id: string;
  key: TokenKey;
  spec: Spec;
  data: Record<string, string> | undefined;
}

export const pkcs11: SourceKind<Spec, Shared> = {
  settings: pkcs11Spec,
  description: SIGNER_DESCRIPTION,
  watch: ({ requeue }) => ({ informers: [], requeue }),
  open: (spec, context, { requeue }) => new TokenCa(spec, context, requeue),
};

class TokenCa implements Signer {
  readonly delivers = 'certificates';
  readonly #spec: () => Spec;
  readonly #context: SourceContext;
  readonly #requeue: () => void;
  /** The session signs one at a time, so a namespace waits behind at most four signatures of others. */
  readonly #limiter = new ConcurrencyLimiter({
    what: 'signatures by the token',
    total: 4,
    perNamespace: 3,
    waiting: 1000,
  });
  /** What the class asks for. It replaces `#good` once the token has shown that the key matches. */
  #wanted: Pairing | undefined;
  #good: Pairing | undefined;
  #signers: string | undefined;
  #current: (CheckedCa & { authority: Authority<RemoteSigner>; tokenLabel: string }) | undefined;

  constructor(spec: () => Spec, context: SourceContext, requeue: () => void) {
    this.#spec = spec;
    this.#context = context;
    this.#requeue = requeue;
  }

  /** Reconciliation never waits for the token. When the key's state changes, it triggers another reconciliation. */
  async reconcile(input: SourceInput): Promise<SourceState> {
    if (!this.#context.settings.pkcs11Module) {
      return unusable(
        'SourceDisabled',
        "set the Helm value pkcs11.module to the path of the vendor's module in the issuer's image",
      );
    }
    // The last good CA covers a bad Secret. It must not sign under the policy of a class that names another.
    if (this.#good && !isDeepStrictEqual(this.#good.spec, this.#spec())) {
      this.close();
      this.#good = this.#wanted = undefined;
    }
    const invalid = this.#readWanted(input);
    const checkAt = Math.min(this.#wanted?.key.check() ?? Infinity, this.#good?.key.check() ?? Infinity);
    if (this.#wanted?.key.proven && this.#good !== this.#wanted) {
      this.#good?.key.close();
      this.#good = this.#wanted;
    }
    const ca = this.#useGood(input);
    // A replica that is still on the last good CA would undo what the other replicas record.
    if (ca && this.#good === this.#wanted)
      this.#signers = await trackSigners(this.#context, ca.certificate, input.policy.lifetime.max);
    const problem = invalid ?? this.#tokenProblem();
    if (problem && ca && (invalid || this.#good !== this.#wanted) && !this.#good?.key.failure)
      problem.message += '. The last good CA still signs, until the issuer restarts';
    return {
      usable: ca !== undefined,
      roots: ca?.roots,
      warnings:
        ca && caWarnings(`the Secret ${this.#context.settings.namespace}/${this.#spec().certificateSecret}`, ca),
      signers: ca && this.#signers,
      status: ca && { stage: 'Imported', notBefore: timestamp(ca.notBefore), notAfter: timestamp(ca.notAfter) },
      requeueAt: Math.min(checkAt, (ca?.notAfter ?? Infinity) - MIN_LEAF_MS),
      problem,
    };
  }

  sign(job: SigningJob, signal: AbortSignal): Promise<Signed> {
    const { className, clock } = this.#context;
    const { pod, renewal } = job.request;
    return this.#limiter.run({ namespace: pod.namespace, urgent: renewal, signal }, async () => {
      const ca = this.#current;
      if (!ca) throw new Refusal('ClassNotReady', `class ${className} has no usable CA: see its Ready condition`);
      checkConstraints(job, ca);
      const leaf = leafFor(job, ca.notAfter, clock.now());
      const { pem, serial } = await signLeafRemotely(ca.authority, leaf).catch((error) => {
        throw new Refusal('SignerFailed', `class ${className} cannot sign, because ${explain(ca.tokenLabel, error)}`);
      });
      return { chain: pem + ca.intermediates, serial, notAfter: leaf.notAfter };
    });
  }

  close(): void {
    this.#wanted?.key.close();
    this.#good?.key.close();
    this.#current = undefined;
  }

  #readWanted({ additionalRoots }: SourceInput): Problem {
    const { own, settings, clock } = this.#context;
    const spec = this.#spec();
    try {
      const secret = own.secret(spec.certificateSecret);
      if (!secret) throw new InvalidValue('it does not exist');
      const { publicKey, fingerprint256 } = checkKeylessCa(secret.data, additionalRoots, clock.now()).certificate;
      const id = JSON.stringify([spec, fingerprint256, versionOf(own.secret(spec.pinSecret))]);
      const wanted = [this.#wanted, this.#good].find((each) => each?.id === id) ?? {
        id,
        key: new TokenKey(this.#context, spec, publicKey, this.#requeue),
        spec,
      };
      this.#want(Object.assign(wanted, { data: secret.data }));
      return undefined;
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      this.#want(undefined);
      const message = `the Secret ${settings.namespace}/${spec.certificateSecret} is no usable CA: ${error.message}`;
      return { reason: 'CAInvalid', message };
    }
  }

  #want(wanted: Pairing | undefined): void {
    if (this.#wanted !== wanted && this.#wanted !== this.#good) this.#wanted?.key.close();
    this.#wanted = wanted;
  }

  /** The last good certificates are checked again each time, since they expire. */
  #useGood({ additionalRoots }: SourceInput): CheckedCa | undefined {
    this.#current = undefined;
    if (!this.#good) return undefined;
    const { data, key, spec } = this.#good;
    try {
      const ca = checkKeylessCa(data, additionalRoots, this.#context.clock.now());
      this.#current = { ...ca, tokenLabel: spec.tokenLabel, authority: authorityOf(ca.certificate, key.signer) };
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
    }
    return this.#current;
  }

  #tokenProblem(): Problem {
    const failure = this.#wanted?.key.failure;
    if (!failure) {
      // With no CA in use, the class reports by itself that it is starting.
      return this.#good && this.#good !== this.#wanted
        ? { reason: 'Starting', message: 'the token is being opened' }
        : undefined;
    }
    const message = explain(this.#spec().tokenLabel, failure);
    if (failure.message === NO_ADDON) return { reason: 'SourceDisabled', message: NO_ADDON };
    if (failure instanceof PinRejected) return { reason: 'PINRejected', message };
    return failure instanceof KeyMismatch ? { reason: 'CAInvalid', message } : { reason: 'SourceUnavailable', message };
  }
}

function explain(tokenLabel: string, error: unknown): string {
  return `the token ${quote(tokenLabel)} failed: ${messageOf(error)}`;
}
