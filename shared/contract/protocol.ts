/**
 * The `/v1` protocol between a sidecar and the issuer: JSON over HTTPS, with the pod's token as a bearer token.
 * Sidecars outlive upgrades, so both sides ignore fields they do not know, and a field is never removed.
 */

import type { Identity, Usage } from '../x509/profile.ts';
import type { AppReport, TrustCheckResult } from './app-report.ts';
import type { ClientIdentityRules } from './proxy.ts';
import type { RefusalCode } from './refusal.ts';

export const ROUTES = {
  offer: '/v1/offer',
  credential: '/v1/credential',
  // Only sidecars of release 0.2.0 call these three.
  served: '/v1/served',
  reload: '/v1/reload',
  eviction: '/v1/eviction',
} as const;

export const MAX_WAIT_SECONDS = 60;
export const MAX_REPORT_DELAY_MS = 120_000;

/** Asks for a `102 Processing` at this interval until the answer is ready. */
export const HEARTBEAT_HEADER = 'podtls-heartbeat-ms';
export const MIN_HEARTBEAT_MS = 250;

/**
 * An external signer may not backdate, and its clock may be ahead. The issuer accepts a certificate that starts this
 * far ahead, and the sidecar waits for it.
 */
export const MAX_SIGNER_SKEW_MS = 60_000;

/** What a pod's annotations ask of the issuer. Anyone can write one by hand, so it grants nothing by itself. */
export interface CredentialRequest {
  /** The credential's name within the pod. */
  credential: string;
  class: string;
  /** Entries as `formatNameEntry` writes them. Empty with `trustOnly` or `hosts`. */
  names: string[];
  lifetimeSeconds?: number;
  usages?: Usage[];
  trustOnly?: boolean;
  kerberosServices?: string[];
  /** The name of a ConfigMap that lists outside machines. */
  hosts?: string;
  /** The pod wants to be evicted instead of reloading. */
  evict?: boolean;
  /** The sidecar serves the certificate itself, and with `proxyClients` it admits clients by theirs. */
  proxy?: boolean;
  proxyClients?: boolean;
  /** Set by the sidecar, in step 2: asks for a short-lived certificate from one of the offer's `probeRoots`. */
  probeRoot?: string;
}

/** What both steps send. */
export interface CredentialQuery {
  request: CredentialRequest;
  /** The IPs that the sidecar sees. They are never signed: the issuer only waits until the API server agrees. */
  podIPs: string[];
  /** The pod has had this credential before, so a name that has vanished is left out and not waited for. */
  renewal?: boolean;
}

/**
 * Step 1, a long poll. The issuer answers 200 with an Offer, or a 4xx Refusal, as soon as that differs from `known`.
 * If nothing differs within `waitSeconds`, it answers 204 for a known Offer and repeats a known Refusal.
 * A new Refusal that only says "not yet" is held for a few seconds, in case it passes by itself.
 */
export interface OfferCall extends CredentialQuery {
  /** The `version` of the last Offer or Refusal. */
  known?: string;
  /** 0 to MAX_WAIT_SECONDS. */
  waitSeconds?: number;
  /** The furthest phase of the app that the sidecar knows of. With it, the offer has `app`. */
  appPhase?: AppPhase;
  /** Absent until the first files are written. */
  report?: AppReport;
  /** The report is likely to change within this time, so the issuer need not store it sooner. */
  reportDelayMs?: number;
  /** Sent by a sidecar of release 0.2.0 in place of `report`. It describes the files that were made from the `known` offer. */
  trust?: { addedAt?: number; loaded: boolean; probe?: TrustCheckResult };
}

/** `running` once a container that has the files runs, and `ready` from the moment that the pod is first Ready. */
export const APP_PHASES = ['waiting', 'running', 'ready'] as const;
export type AppPhase = (typeof APP_PHASES)[number];

/** What only the API server knows about the app. */
export interface AppStatus {
  phase: AppPhase;
  /** Of all containers that have the files. */
  restarts: number;
  /** An init container has yet to succeed. Only a credential with a proxy is told. */
  isInitializing?: boolean;
  /** The pod is about to be evicted. While the files have this serial, the sidecar should try each declared port once. */
  tryPorts?: string;
}

/** The IDs of the roots from which a sidecar may get certificates to check its app with. */
export interface ProbeRoots {
  newest: string;
  /** An older root. An app that rejects this one too may be rejecting something other than the root. */
  control: string;
}

export interface Offer {
  version: string;
  /** The class's trust bundle in PEM. A `keyPair` Delivery brings the whole bundle instead, and a keytab has none. */
  trust: string;
  /** The roots of the issuer's own TLS, which reach a sidecar sooner this way than through its mount. */
  issuerTrust: string;
  grant: Grant;
  /** Set while a managed CA has several roots, if the class allows client certificates. */
  probeRoots?: ProbeRoots;
  app?: AppStatus;
  /** The `renewRequestOf` the pod's annotations. Certificates that were obtained under another request, or none, are due. */
  renewRequest?: string;
}

/** One certificate that the pod may have. `host` is set for an outside machine, and names its folder. */
export interface Subject extends Identity {
  host?: string;
}

export type Grant =
  | { kind: 'trust' }
  /** The sidecar makes a key and a CSR for each subject. */
  | { kind: 'certificates'; subjects: Subject[]; usages: Usage[]; clientRules?: ClientIdentityRules }
  /** Someone else made the key. Step 2 fetches it, and again whenever `revision` changes. */
  | { kind: 'keyPair'; revision: string }
  | { kind: 'keytab'; revision: string; principals: string[] };

/** Step 2. `csrs` holds 1 to LIMITS.csrsPerRequest requests for a `certificates` grant, and none for the others. */
export interface CredentialCall extends CredentialQuery {
  csrs?: { host?: string; csr: string }[];
}

export type Delivery =
  /** PEM chains, leaf first, in the order of `csrs`. */
  | { kind: 'certificates'; chains: string[] }
  /** PEM. `key` is PKCS#8. `trust` may be empty when a public CA issued the chain. */
  | { kind: 'keyPair'; revision: string; chain: string; key: string; trust: string }
  /** `keytab` is base64. */
  | { kind: 'keytab'; revision: string; keytab: string; krb5Conf: string };

/** Sent when the app turns out to serve an old certificate, and when it catches up. Answered with 204. */
export interface ServedCall {
  credential: string;
  port: number;
  stale: boolean;
  /** Nothing has completed a handshake on the port for minutes, so what the app serves is not known. */
  silent?: boolean;
}

/** Sent when the app cannot be told of new files, and when it can again. Answered with 204. */
export interface ReloadCall {
  credential: string;
  /** Absent after a success. */
  failure?: string;
}

/** Asks the issuer to evict the calling pod. Answered with 204. */
export interface EvictionCall {
  credential: string;
}

/** The body of every error response. A 429 or 503 also carries `Retry-After`. */
export interface RefusalBody {
  code: RefusalCode;
  /** The cause and the fix, safe to show to the pod's owner. */
  message: string;
  version?: string;
}
