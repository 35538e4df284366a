/** Reconciles one CredentialClass. Each has a loop of its own, so a broken one disturbs no other. */

import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../../kube/cluster.ts';
import { CLASSES, type CredentialClass } from '../../../kube/resources.ts';
import type { ProbeRoots } from '../../../shared/contract/protocol.ts';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { bundlePem } from '../../../shared/x509/certificate.ts';
import type { Trust } from '../../names/request.ts';
import { type Policy, parsePolicy } from '../../policy/policy.ts';
import type { OpenSource, SourceRegistry } from '../../sources/registry.ts';
import type { Source, SourceContext } from '../../sources/source.ts';
import { parseSource } from '../../sources/table.ts';
import { type Publication, publicationWarnings } from '../trust-bundles/publication.ts';
import { AdditionalTrust } from './additional-trust.ts';
import { missingRights } from './missing-rights.ts';
import type { PodsBehind } from './pods-behind.ts';
import { type Health, isReady, recordedRoots, statusFor } from './status.ts';

export interface ClassState extends Health {
  /** Undefined for a class that is invalid, or not read yet. */
  policy?: Policy;
  /** Undefined while the class's roots are not known. The bundle that was published earlier stays in place. */
  trust?: Trust;
  /** Set if the class can serve pods, which it may in spite of a `problem`. */
  serving?: Source;
  probeRoots?: ProbeRoots;
}

export interface ClassContext extends SourceContext {
  /** A class that is recreated under the same name has a new UID, and counts as a different class. */
  uid: string | undefined;
  publication(): Publication | undefined;
}

const STARTING = { reason: 'Starting', message: 'the source is being set up' };
/** Replicas can disagree, as when only one remembers a CA that is now damaged. Each then repeats its status only this often. */
const REWRITE_MS = 30_000;

export class ClassReconciler {
  state: ClassState = { problem: STARTING };
  readonly #context: ClassContext;
  readonly #sources: SourceRegistry;
  readonly #pods: PodsBehind;
  readonly #additionalTrust: AdditionalTrust;
  readonly #changed: () => void;
  #parsed: { spec: unknown; policy: Policy; opened: OpenSource } | undefined;
  #hasServed = false;
  #written = { text: '', at: 0 };

  constructor(context: ClassContext, sources: SourceRegistry, pods: PodsBehind, changed: () => void) {
    this.#context = context;
    this.#sources = sources;
    this.#pods = pods;
    this.#additionalTrust = new AdditionalTrust(context);
    this.#changed = changed;
  }

  /** Returns the time at which it should run again. */
  async reconcile(): Promise<number | undefined> {
    const object = this.#context.own.classes.get(this.#context.className);
    if (!object || object.metadata?.uid !== this.#context.uid) return undefined;
    let requeueAt: number | undefined;
    try {
      requeueAt = await this.#reconcileSource(object);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      const [source] = Object.keys((object.spec as { source?: object } | undefined)?.source ?? {});
      this.#setState({ source, problem: { reason: 'InvalidSpec', message: error.message } });
    }
    await this.#writeStatus(object);
    return requeueAt;
  }

  close(): void {
    this.#parsed?.opened.source.close?.();
  }

  async #reconcileSource(object: CredentialClass): Promise<number | undefined> {
    const previous = this.#parsed;
    const { policy, opened } = this.#parse(object.spec);
    // A stricter policy holds at once, even if the source is slow to answer. A policy is never paired with the signer
    // of a different spec.
    if (!isDeepStrictEqual(policy.source, this.state.policy?.source))
      this.#setState({ policy, source: opened.name, problem: STARTING });
    else if (this.state.policy !== policy) this.#setState({ ...this.state, policy });
    if (previous?.opened !== opened) previous?.opened.source.close?.();
    const additional = await this.#additionalTrust.reconcile(policy);
    const additionalRoots = additional.roots;
    const found = await opened.source.reconcile({
      policy,
      annotations: object.metadata?.annotations,
      recordedRoots: recordedRoots(object, opened.name),
      additionalRoots: additionalRoots ?? [],
      isTrustedByAll: (root) => this.#pods.isTrustedByAll(root),
    });
    const roots = found.roots && additionalRoots && [...found.roots, ...additionalRoots];
    const serving = found.usable && roots ? opened.source : undefined;
    const trust = roots && { roots, bundle: bundlePem(roots), signers: found.signers };
    if (trust) this.#pods.setTrust(policy, trust, found.status);
    const publication = this.#context.publication();
    const pods = this.#pods.status();
    this.#setState({
      policy,
      probeRoots: policy.usages.includes('client') ? found.probeRoots : undefined,
      serving,
      trust,
      source: opened.name,
      ca: (found.status ?? pods) && { ...found.status, ...pods },
      accounts: found.accounts,
      warnings: [
        ...(found.warnings ?? []),
        ...additional.warnings,
        ...missingRights(policy, this.#context.settings),
        ...(publication ? publicationWarnings(publication) : []),
      ],
      problem: additional.problem ?? found.problem ?? (serving ? undefined : STARTING),
    });
    return found.requeueAt;
  }

  #parse(spec: unknown): { policy: Policy; opened: OpenSource } {
    if (this.#parsed && isDeepStrictEqual(spec, this.#parsed.spec)) return this.#parsed;
    const policy = parsePolicy(this.#context.className, spec);
    this.#parsed = {
      spec,
      policy,
      opened: this.#sources.open(parseSource(policy.source), this.#parsed?.opened, this.#context),
    };
    return this.#parsed;
  }

  #setState(state: ClassState): void {
    const before = this.state;
    this.state = state;
    this.#hasServed ||= state.serving !== undefined;
    const offered = ({ policy, serving, trust, probeRoots, problem }: ClassState): unknown[] => [
      policy,
      serving,
      trust?.bundle,
      trust?.signers,
      probeRoots?.newest,
      probeRoots?.control,
      problem?.message,
    ];
    const previous = offered(before);
    if (offered(state).some((value, index) => value !== previous[index])) this.#changed();
  }

  async #writeStatus(object: CredentialClass): Promise<void> {
    // Another replica has just made the CA and set Ready. This one has not seen that CA yet, and must not undo that.
    if (this.state.problem === STARTING && !this.#hasServed && isReady(object)) return;
    const { cluster, clock } = this.#context;
    const status = statusFor(object, this.state, clock.now());
    const { source, ca, accounts, problem, warnings } = this.state;
    const text = JSON.stringify([
      object.metadata?.uid,
      object.metadata?.generation,
      source,
      ca,
      accounts,
      problem,
      warnings,
    ]);
    if (isDeepStrictEqual(status, object.status)) {
      if (text !== this.#written.text) this.#written = { text, at: 0 };
      return;
    }
    if (text === this.#written.text && clock.now() - this.#written.at < REWRITE_MS) return;
    // After a conflict, the watch delivers the newer object, which triggers another reconciliation.
    if (await cluster.replace(CLASSES, { ...object, status }, 'status').catch(ignoring(404, 409)))
      this.#written = { text, at: clock.now() };
  }
}
