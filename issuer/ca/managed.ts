/** A CA that podtls makes and rotates. Replicas agree on it through compare-and-swap on its Secret. */
import { randomBytes, type X509Certificate } from 'node:crypto';
import type { V1Secret } from '@kubernetes/client-node';
import { DISTRUST_ANNOTATION, ROTATE_ANNOTATION } from '../../shared/contract.ts';
import { InvalidValue, messageOf } from '../../shared/errors.ts';
import { splitList } from '../../shared/list.ts';
import { type Authority, createRoot, openAuthority } from '../../shared/x509/authority.ts';
import { generateKey, privateKeyPem } from '../../shared/x509/keys.ts';
import type { OwnObjects } from '../cache/own-objects.ts';
import type { CaStatus } from '../kube/resources.ts';
import { fromBase64, swapSecret } from '../kube/secrets.ts';
import type { Runtime } from '../runtime.ts';
import { CA_KEY, type Ca, type Generation, openGeneration, readCa, writeCa } from './format.ts';
import { describeCa, longestLeafMs, nextDeadline, nextStep, type Rules, type Step, signerOf } from './rotation.ts';
import { validityFrom } from './validity.ts';

export interface CaContext extends Runtime {
  own: OwnObjects;
  /** Whether a root has reached everyone whom we can tell. */
  isPublished(root: X509Certificate): boolean;
}

export interface CaOptions {
  lifetimeSeconds: number;
  maxLeafSeconds: number;
  /** Where an admin asks for a rotation, or drops a root. */
  annotations: Record<string, string> | undefined;
}

export interface CaState {
  /** Undefined while this replica has never seen the CA whole. */
  roots?: X509Certificate[];
  status?: CaStatus;
  problem?: { reason: string; message: string };
  refreshAt?: number;
}

export interface CurrentSigner {
  authority: Authority;
  notAfter: number;
  longestLeafMs: number;
}

const RETRY_MS = 2000;

export class ManagedCa {
  readonly #context: CaContext;
  readonly #secretName: string;
  readonly #label: string;
  readonly #authorities = new WeakMap<Generation, Authority>();
  /** The last CA that could be read, which signs on while its Secret is damaged or missing. */
  #ca: Ca | undefined;
  #text: string | undefined;
  #rules: Rules | undefined;

  /** `label` goes into the subject of each root. */
  constructor(context: CaContext, secretName: string, label: string) {
    this.#context = context;
    this.#secretName = secretName;
    this.#label = label;
  }

  signer(): CurrentSigner | undefined {
    const generation = this.#ca && signerOf(this.#ca, this.#context.clock.now());
    if (!generation || !this.#rules) return undefined;
    const authority = this.#authorities.get(generation) ?? openAuthority(generation.root, generation.key);
    this.#authorities.set(generation, authority);
    return { authority, notAfter: generation.notAfter, longestLeafMs: longestLeafMs(generation, this.#rules) };
  }

  /** Reads the Secret, and takes the step that is due. What it writes counts only once the watch brings it back. */
  async refresh(options: CaOptions): Promise<CaState> {
    const { own, clock, settings } = this.#context;
    const rules = this.#rulesFrom(options);
    this.#rules = rules;
    const secret = own.secret(this.#secretName);
    const where = `the CA Secret ${settings.namespace}/${this.#secretName}`;
    let problem: CaState['problem'];
    try {
      if (secret) this.#read(secret);
      const ca = this.#ca ?? { generations: [] };
      // A Secret that is gone is written again from memory, so that no CA is lost.
      const step = nextStep(ca, rules, clock.now()) ?? (secret ? undefined : { ca });
      if (step) await this.#write(step, secret, rules);
    } catch (error) {
      problem =
        error instanceof InvalidValue
          ? {
              reason: 'CAUnreadable',
              message: `${where} is unreadable: ${error.message}. podtls never replaces it: restore it from a backup`,
            }
          : { reason: 'CANotStored', message: `${where} cannot be written: ${messageOf(error)}` };
    }
    const now = clock.now();
    return {
      roots: this.#ca?.generations.map(({ root }) => root),
      status: this.#ca && describeCa(this.#ca, rules, now),
      problem,
      refreshAt: problem || !this.#ca ? now + RETRY_MS : nextDeadline(this.#ca, rules, now),
    };
  }

  #rulesFrom({ lifetimeSeconds, maxLeafSeconds, annotations }: CaOptions): Rules {
    return {
      lifetimeMs: lifetimeSeconds * 1000,
      maxLeafMs: maxLeafSeconds * 1000,
      rotateRequest: annotations?.[ROTATE_ANNOTATION],
      distrusted: splitList(
        (annotations?.[DISTRUST_ANNOTATION] ?? '').replaceAll(':', '').replaceAll(' ', ',').toLowerCase(),
      ),
      isPublished: ({ root }) => this.#context.isPublished(root),
    };
  }

  #read(secret: V1Secret): void {
    const text = fromBase64(secret.data?.[CA_KEY]);
    if (text === this.#text) return;
    this.#ca = readCa(text);
    this.#text = text;
  }

  async #write({ ca, add }: Step, seen: V1Secret | undefined, rules: Rules): Promise<void> {
    const { cluster, settings, log } = this.#context;
    const generations = add ? [...ca.generations, await this.#generate(rules, add === 'signing')] : ca.generations;
    const ref = { namespace: settings.namespace, name: this.#secretName };
    if (await swapSecret(cluster, ref, seen, { [CA_KEY]: writeCa({ ...ca, generations }) })) {
      log.info(
        { secret: this.#secretName, roots: generations.map(({ id, stored }) => ({ id, signsFrom: stored.signsFrom })) },
        'CA stored',
      );
    }
  }

  async #generate({ lifetimeMs }: Rules, signsAtOnce: boolean): Promise<Generation> {
    const keys = await generateKey('ecdsa-p256');
    const now = Math.floor(this.#context.clock.now() / 1000) * 1000;
    // Some verifiers take the first root with a matching subject, so each has its own.
    const commonName = `podtls ${this.#label.slice(0, 40)} ${randomBytes(6).toString('hex')}`;
    const createdAt = new Date(now).toISOString();
    return openGeneration({
      certificate: createRoot(keys, commonName, validityFrom(now, lifetimeMs)),
      key: privateKeyPem(keys.privateKey),
      createdAt,
      signsFrom: signsAtOnce ? createdAt : undefined,
    });
  }
}
