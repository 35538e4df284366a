/** A CA that podtls makes and rotates. Replicas agree on it through compare-and-swap on its Secret. */

import { randomBytes, type X509Certificate } from 'node:crypto';
import type { V1Secret } from '@kubernetes/client-node';
import { refOf } from '../../../kube/cluster.ts';
import type { CaStatus, RootStatus } from '../../../kube/resources.ts';
import { fromBase64, lacksOurLabel, swapSecret } from '../../../kube/secrets.ts';
import { DISTRUST_ANNOTATION, FORCE_ANNOTATION, ROTATE_ANNOTATION } from '../../../shared/contract/names.ts';
import type { ProbeRoots } from '../../../shared/contract/protocol.ts';
import { timestamp } from '../../../shared/process/clock.ts';
import { InvalidValue, messageOf } from '../../../shared/values/errors.ts';
import { type Authority, createRoot, openAuthority } from '../../../shared/x509/authority.ts';
import { generateKey, privateKeyPem } from '../../../shared/x509/keys.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { validityFrom } from '../validity.ts';
import { distrustProblem, parseRootIds } from './distrust.ts';
import { type NewRoot, nextStep, type Step, withoutExpired } from './rotation.ts';
import { describeCa, probeRootsOf } from './status.ts';
import { CA_KEY, type Ca, type Generation, NO_CA, openGeneration, readCa, writeCa } from './stored-format.ts';
import type { Rules } from './times.ts';
import { longestLeafMs, nextDeadline, signerOf } from './times.ts';

export interface CaContext extends Runtime {
  own: OwnObjects;
  /** Whether a root is in every trust ConfigMap that can be written, and, for the serving CA, in the caBundle. */
  isPublished(root: X509Certificate): boolean;
}

export interface CaOptions {
  lifetimeSeconds: number;
  maxLeafSeconds: number;
  /** Where an admin asks for a rotation, or drops a root. */
  annotations: Record<string, string> | undefined;
  /** The roots that the CA is known to have had. While one of them counts, no new CA takes the place of a lost Secret. */
  recordedRoots?: RootStatus[];
  /** Whether every running pod is known to trust a root, by its ID. Without it, the CA waits for no pod. */
  isTrustedByAll?(root: string): boolean;
}

export interface CaState {
  /** Undefined until this replica has read the CA. */
  roots?: X509Certificate[];
  status?: CaStatus;
  probeRoots?: ProbeRoots;
  problem?: { reason: string; message: string };
  requeueAt?: number;
}

export interface CurrentSigner {
  authority: Authority;
  notAfter: number;
  longestLeafMs: number;
}

const RETRY_MS = 2000;
/** If an unreadable Secret is deleted, this replica waits this long for one that still has the CA to store it again. */
const YIELD_MS = 15_000;
/** The watch may bring a class's status before the Secret that another replica has just made. */
const MISSING_AFTER_MS = 3000;

export class ManagedCa {
  readonly #context: CaContext;
  readonly #secretName: string;
  readonly #label: string;
  readonly #authorities = new WeakMap<Generation, Authority>();
  /** The last CA that could be read, which signs on while its Secret is damaged or missing. */
  #ca: Ca | undefined;
  #text: string | undefined;
  #inUse: { ca: Ca; rules: Rules } | undefined;
  #lastSeenAt = -Infinity;
  #missingSince: number | undefined;

  /** `label` goes into the subject of each root. */
  constructor(context: CaContext, secretName: string, label: string) {
    this.#context = context;
    this.#secretName = secretName;
    this.#label = label;
  }

  /** The root that signs now, or the one with this ID. */
  signer(id?: string): CurrentSigner | undefined {
    if (!this.#inUse) return undefined;
    const { ca, rules } = this.#inUse;
    const now = this.#context.clock.now();
    const generations = ca.generations.filter(({ notBefore }) => notBefore <= now);
    const generation = id ? generations.find((each) => each.id === id) : signerOf({ ...ca, generations }, now);
    if (!generation) return undefined;
    const authority = this.#authorities.get(generation) ?? openAuthority(generation.root, generation.key);
    this.#authorities.set(generation, authority);
    return { authority, notAfter: generation.notAfter, longestLeafMs: longestLeafMs(generation, rules) };
  }

  /** Reads the Secret, and takes the step that is due. What it writes counts only once the watch brings it back. */
  async reconcile(options: CaOptions): Promise<CaState> {
    const rules = this.#rulesFrom(options);
    const problem = await this.#keepSecret(rules, options.recordedRoots ?? []).catch((error) => this.#explain(error));
    const now = this.#context.clock.now();
    if (!this.#ca) return { problem, requeueAt: now + RETRY_MS };

    // While the Secret cannot be written, distrust still applies, and no leaf is longer than the stored longest one.
    const ca = problem ? withoutExpired(this.#ca, rules, now) : this.#ca;
    const maxLeafMs = Math.min(rules.maxLeafMs, (problem && ca.longestLeafMs) || Infinity);
    this.#inUse = { ca, rules: { ...rules, maxLeafMs } };
    return {
      roots: ca.generations.map(({ root }) => root),
      status: describeCa(ca, rules, now),
      probeRoots: probeRootsOf(ca, now),
      problem: problem ?? distrustProblem(ca, rules.distrusted),
      requeueAt: problem ? now + RETRY_MS : nextDeadline(ca, rules, now),
    };
  }

  async #keepSecret(rules: Rules, recorded: RootStatus[]): Promise<CaState['problem']> {
    const { own, cluster, clock } = this.#context;
    const secret = own.secret(this.#secretName);
    if (secret) {
      this.#lastSeenAt = clock.now();
      this.#missingSince = undefined;
      this.#read(secret);
    }
    const counts = ({ id, notAfter }: RootStatus): boolean =>
      !rules.distrusted.includes(id) && clock.now() < Date.parse(notAfter);
    if (!this.#ca && recorded.some(counts)) return this.#missing();
    if (!this.#ca && clock.now() < this.#lastSeenAt + YIELD_MS) return undefined;
    // The IDs that an admin has distrusted in a lost CA are no mistyped ones.
    const ca = this.#ca ?? { ...NO_CA, dropped: recorded.length > 0 ? rules.distrusted : [] };
    // Either that root was made by a wrong clock, or the whole cluster's is wrong now. No step is safe in both cases.
    const early = withoutExpired(ca, rules, clock.now()).generations.find(({ notBefore }) => clock.now() < notBefore);
    if (early && secret) return this.#notYetValid(early);
    // A Secret that is gone is written again from memory, so that no CA is lost.
    const step = (early ? undefined : nextStep(ca, rules, clock.now())) ?? (secret ? undefined : { ca });
    if (step) await this.#write(step, secret);
    else if (secret && lacksOurLabel(secret)) await swapSecret(cluster, refOf(secret), secret, {});
    return undefined;
  }

  get #where(): string {
    return `the CA Secret ${this.#context.settings.namespace}/${this.#secretName}`;
  }

  #missing(): CaState['problem'] {
    const now = this.#context.clock.now();
    this.#missingSince ??= now;
    if (now - this.#missingSince < MISSING_AFTER_MS) return undefined;
    return {
      reason: 'CAMissing',
      message: `${this.#where} is gone, and running apps would not trust a new CA: restore it from a backup. To give up the old CA and make a new one, run "podtls ca rotate ${this.#label} --distrust all"`,
    };
  }

  #notYetValid({ id, notBefore }: Generation): CaState['problem'] {
    return {
      reason: 'CANotYetValid',
      message: `the root ${id} in ${this.#where} is not valid until ${timestamp(notBefore)}, so it signs nothing and the CA does not rotate. If the cluster's time is right, a wrong clock made that root: drop it with "podtls ca rotate" and --distrust ${id}`,
    };
  }

  #explain(error: unknown): CaState['problem'] {
    const where = this.#where;
    if (!(error instanceof InvalidValue))
      return { reason: 'CANotStored', message: `${where} cannot be written: ${messageOf(error)}` };
    return {
      reason: 'CAUnreadable',
      message: `${where} is unreadable: ${error.message}. podtls never replaces it: restore it from a backup`,
    };
  }

  #rulesFrom({ lifetimeSeconds, maxLeafSeconds, annotations, isTrustedByAll }: CaOptions): Rules {
    return {
      lifetimeMs: lifetimeSeconds * 1000,
      maxLeafMs: maxLeafSeconds * 1000,
      rotateRequest: annotations?.[ROTATE_ANNOTATION],
      distrusted: parseRootIds(annotations?.[DISTRUST_ANNOTATION] ?? ''),
      forced: parseRootIds(annotations?.[FORCE_ANNOTATION] ?? '')[0],
      waitsForNoPod: !isTrustedByAll,
      isPublished: ({ root }) => this.#context.isPublished(root),
      isTrustedByAll: ({ id }) => isTrustedByAll?.(id) ?? true,
    };
  }

  #read(secret: V1Secret): void {
    const text = fromBase64(secret.data?.[CA_KEY]);
    if (text === this.#text) return;
    this.#ca = readCa(text);
    this.#text = text;
  }

  async #write({ ca, add }: Step, seen: V1Secret | undefined): Promise<void> {
    const { cluster, settings, log } = this.#context;
    const generations = add ? [...ca.generations, await this.#generate(add)] : ca.generations;
    const ref = { namespace: settings.namespace, name: this.#secretName };
    if (await swapSecret(cluster, ref, seen, { [CA_KEY]: writeCa({ ...ca, generations }) })) {
      log.info(
        { secret: this.#secretName, roots: generations.map(({ id, stored }) => ({ id, signsFrom: stored.signsFrom })) },
        'CA stored',
      );
    }
  }

  async #generate({ lifetimeMs, signsAtOnce, onDemand }: NewRoot): Promise<Generation> {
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
      onDemand,
    });
  }
}
