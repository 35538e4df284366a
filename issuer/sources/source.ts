/** What a source implements. It only signs or fetches: issuance/ has made every check before it is called. */

import type { X509Certificate } from 'node:crypto';
import type { z } from 'zod';
import type { AnyInformer } from '../../kube/informer.ts';
import type { AccountsStatus, RootStatus } from '../../kube/resources.ts';
import type { Delivery } from '../../shared/contract/protocol.ts';
import type { Csr } from '../../shared/x509/csr.ts';
import type { Identity, Usage } from '../../shared/x509/profile.ts';
import type { Claim } from '../budgets/concurrency-limiter.ts';
import type { CaContext, CaState } from '../ca/managed/managed-ca.ts';
import type { Topics } from '../cache/topics.ts';
import type { IssuanceRequest } from '../names/request.ts';
import type { SecretSelector } from '../names/secret-labels.ts';
import type { Policy } from '../policy/policy.ts';
import type { Runtime } from '../runtime/runtime.ts';

/** One key of `spec.source`. docs/concepts/code.md lists the steps to add one. */
export interface SourceKind<Spec = unknown, Shared extends SourceWatches | undefined = SourceWatches | undefined> {
  /** The schema of the source's settings in a class. */
  settings: z.ZodType<Spec>;
  /** The rights that the source needs beyond the issuer's own. A test compares the chart with them. */
  rights?: SourceRights;
  description: SourceDescription;
  /** Makes the informers that all classes of this kind share. */
  watch?(context: WatchContext): Shared;
  /** `spec` gives the present settings, since a source outlives the edits of its class. */
  open(spec: () => Spec, context: SourceContext, shared: Shared): Source;
}

export interface SourceRights {
  /** The Helm value that grants these rights. */
  helmValue: string;
  /** RBAC verbs, by resource. */
  verbs: Record<string, string[]>;
}

/** What the podtls command needs to know about a source. */
export interface SourceDescription {
  /** Which of the pod's names its credentials hold: all, only those that last, or whatever someone else chose. */
  names: 'all' | 'lasting' | 'unknown';
  /** Whether the app can serve the credential on a TLS port. */
  servesTls: boolean;
  /** Whether podtls makes and rotates the CA. Such a source also runs with no cluster. */
  managed: boolean;
}

export interface WatchContext extends Runtime {
  /** Wakes the long polls that have read a topic. */
  topics: Topics;
  /** Has every class reconciled again. */
  requeue(): void;
}

export interface SourceWatches {
  informers: AnyInformer[];
  /** Called every few seconds. */
  cleanUp?(): Promise<void>;
}

export interface SourceContext extends CaContext {
  className: string;
}

export type Source = Signer | KeytabSource | KeyPairSource;

interface Lifecycle {
  /** Brings the source up to date with its class and the cluster. */
  reconcile(input: SourceInput): Promise<SourceState>;
  /** Called once, when the class is deleted or takes another kind of source, or the issuer stops. */
  close?(): void;
}

export interface SourceInput {
  policy: Policy;
  annotations: Record<string, string> | undefined;
  /** The roots that the class's status lists for this kind of source. */
  recordedRoots?: RootStatus[];
  /** The certificates of `spec.additionalTrust`. */
  additionalRoots: X509Certificate[];
  /** Whether every running pod of the class is known to trust a root, by its ID. */
  isTrustedByAll(root: string): boolean;
}

export interface SourceState extends CaState {
  /** Whether the source can serve pods. Despite a `problem`, it may do so from its last good state. */
  usable: boolean;
  /** PEM: the CAs that sign its certificates. Set only where podtls holds their keys, and so has chosen every name. */
  signers?: string;
  warnings?: Warning[];
  accounts?: AccountsStatus;
}

/** A problem that leaves the class ready. It becomes a further condition, whose status is False. */
export interface Warning {
  type: string;
  reason: string;
  message: string;
}

export interface Signer extends Lifecycle {
  delivers: 'certificates';
  /** `signal` aborts when the pod hangs up or the issuer stops. */
  sign(job: SigningJob, signal: AbortSignal): Promise<Signed>;
}

export interface SigningJob {
  request: IssuanceRequest;
  csr: Csr;
  identity: Identity;
  usages: Usage[];
  lifetimeSeconds: number;
  /** One of the `probeRoots` that the source has reported, to sign in place of its present root. */
  probeRoot?: string;
}

export interface Signed {
  /** PEM: the leaf, then intermediates. */
  chain: string;
  serial: string;
  notAfter: number;
}

export interface KeytabSource extends Lifecycle {
  delivers: 'keytab';
  realm(): { name: string; krb5Conf: string };
  /** For keys that rotate: differs when the keytab would. Every long poll calls it, so it reads only a cache. */
  revision?(principals: string[]): string;
  fetch(principals: string[], claim: Required<Claim>): Promise<Buffer>;
}

export interface KeyPairSource extends Lifecycle {
  delivers: 'keyPair';
  /** Where the Secrets of a pod's namespace are kept. Throws a Refusal if the issuer may not read them. */
  locate(podNamespace: string): { namespace: string; isShared: boolean };
  /** Reads a cache, since every long poll calls it to learn whether the pair has changed. Throws a Refusal. */
  fetch(request: IssuanceRequest, selector: SecretSelector): StoredKeyPair;
}

export interface StoredKeyPair {
  /** The namespace and name of its Secret. */
  origin: string;
  leaf: X509Certificate;
  delivery: Extract<Delivery, { kind: 'keyPair' }>;
}

export const SIGNER_DESCRIPTION: SourceDescription = { names: 'all', servesTls: true, managed: false };

export function unusable(reason: string, message: string): SourceState {
  return { usable: false, problem: { reason, message } };
}
