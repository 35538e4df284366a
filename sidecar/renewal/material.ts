import { X509Certificate } from 'node:crypto';
import type { CertificateFacts } from '../../shared/contract/app-report.ts';
import type { Identity } from '../../shared/x509/profile.ts';

export interface KeyPair {
  /** The folder of an outside machine's files. */
  host?: string;
  key: string;
  chain: string;
  /** What we asked for. Absent where someone else made the key. */
  identity?: Identity;
  receivedAt: number;
  notAfter: number;
  /** Absent where only a new revision can replace the pair. */
  renewAt?: number;
}

/** Everything that one credential's files are made from. It has passed its checks. */
export interface Material {
  trust: string;
  pairs: KeyPair[];
  kerberos?: { keytab: string; krb5Conf: string };
  /** Changes when the grant calls for new material, even if the old has not expired. */
  revision: string;
  /** The last request for a renewal that was made before these certificates were obtained. */
  renewRequest?: string;
}

/** When the first certificate expires, or Infinity without one. */
export function expiryOf({ pairs }: Material): number {
  return Math.min(...pairs.map(({ notAfter }) => notAfter));
}

/** The pair for the pod itself, as opposed to those for outside machines. */
export function ownPair({ pairs }: Material): KeyPair | undefined {
  return pairs.find(({ host }) => host === undefined);
}

export function firstToExpire({ pairs }: Material): KeyPair | undefined {
  return pairs.toSorted((a, b) => a.notAfter - b.notAfter)[0];
}

export function factsOf({ chain, receivedAt, notAfter }: KeyPair): CertificateFacts {
  return { serial: new X509Certificate(chain).serialNumber, issuedAt: Math.round(receivedAt), notAfter };
}

/** The same material, with the pod's own pair due for renewal by `time` at the latest. */
export function dueBy(material: Material, time: number): Material {
  const hasten = (pair: KeyPair): KeyPair =>
    pair.host === undefined && (pair.renewAt ?? 0) > time ? { ...pair, renewAt: time } : pair;
  return { ...material, pairs: material.pairs.map(hasten) };
}
