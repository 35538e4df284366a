/** What a sidecar reports about its files and its app. It states evidence, and the issuer draws the conclusions. */
import { hash } from 'node:crypto';
import { RENEW_ANNOTATION } from './names.ts';
import type { ProxyProblems } from './proxy.ts';

export interface CertificateFacts {
  /** In hex, as OpenSSL prints it. */
  serial: string;
  /** When the pod received it. */
  issuedAt: number;
  notAfter: number;
}

/** `stated` stands for `reload: evict` and `mode: once`, under which the app keeps the certificate that it started with. */
export const HOLDING_EVIDENCE = ['handshake', 'reads', 'stated'] as const;

/** The certificate that the app has loaded, and what shows it. */
export interface Holding extends CertificateFacts {
  evidence: (typeof HOLDING_EVIDENCE)[number];
  /** The port that served it. */
  port?: number;
}

export const TRUST_CHECK_RESULTS = ['pending', 'trusted', 'rejected', 'unknown'] as const;
export type TrustCheckResult = (typeof TRUST_CHECK_RESULTS)[number];

/** The evidence of whether the app trusts every root in its files. */
export interface TrustFacts {
  /** The `bundleDigest` of the class's bundle from which the files were made. */
  bundle: string;
  /** When the files last gained one of their roots, by the node's clock. Absent if the first files held them all. */
  addedAt?: number;
  /** A reload has succeeded since then. */
  reloaded?: boolean;
  /** The trust files that the pod had read before then, and has not read again. */
  unread?: string[];
  /**
   * `again`: the pod has read a trust file since then. `never`: it has read its key, and every read would have been seen,
   * but it has never read a trust file.
   */
  read?: 'again' | 'never';
  /** How the app answered a client certificate from the newest root. Absent if there is nothing to check. */
  check?: TrustCheckResult;
}

/** How far the last renewal on request has come. `reloaded` and `read` are about the present files. */
export interface RequestedRenewal {
  /** The `renewRequest` of an offer. Every certificate in the files was obtained after it. */
  request: string;
  /** The reload has succeeded. */
  reloaded?: boolean;
  /** The pod has read the key. */
  read?: boolean;
}

export interface AppReport {
  /** The certificate in the files, or the one that expires first if there are several. */
  certificate?: CertificateFacts;
  /** That certificate comes from a Secret, so podtls cannot renew it. */
  isFixed?: boolean;
  /** Absent while nothing shows which certificate the app has. */
  holds?: Holding;
  /** Set in place of `holds` where a read could go unseen: the oldest certificate that the app may have. */
  mayHold?: CertificateFacts;
  /** Set once the app has had its time to take a newer certificate: when it was first offered one. */
  staleSince?: number;
  /**
   * The pod has read a renewed key with no reload and no restart: at one renewal, or at two in a row. `on-connect`: it has
   * read a renewed `ca.crt` and keeps a connection from before that, so it may have had no need of the key.
   */
  rereads?: 'once' | 'regularly' | 'on-connect';
  /** The serial that was in the files when the sidecar last tried a handshake on each declared port. */
  portsTried?: string;
  /** A port to check that shows no certificate from podtls. */
  silentPort?: { port: number; cause: string };
  reloadFailure?: string;
  /** What someone else changed in the folder, which the sidecar has put right. */
  repaired?: string;
  /** Why the sidecar cannot write the files. */
  writeFailure?: string;
  trust?: TrustFacts;
  proxy?: ProxyProblems;
  /** Absent unless someone has asked for a renewal. */
  requested?: RequestedRenewal;
}

/** Stands for the value of `podtls.io/renew`, which may be any text. */
export function renewRequestOf(annotations: Record<string, string> | undefined): string | undefined {
  const value = annotations?.[RENEW_ANNOTATION];
  return value === undefined ? undefined : hash('sha256', value).slice(0, 16);
}

/** Stands for one trust bundle, given as the PEM of an offer. */
export function bundleDigest(bundle: string): string {
  return hash('sha256', bundle).slice(0, 16);
}
