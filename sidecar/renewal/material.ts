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
}

/** When the first certificate expires, or Infinity without one. */
export function expiryOf({ pairs }: Material): number {
  return Math.min(...pairs.map(({ notAfter }) => notAfter));
}
