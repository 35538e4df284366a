import type { FileName } from '../../../shared/contract/sidecar-config.ts';
import type { KeyPair } from '../../renewal/material.ts';

export interface FileContent {
  name: FileName;
  content: string | Buffer;
  /** A secret file gets the credential's key mode. Any other is readable by all. */
  secret: boolean;
}

/** One value of `podtls.io/format`. */
export interface FileFormat {
  trust(pem: string, password: string): FileContent[];
  pair(pair: KeyPair, password: string, alias?: string): FileContent[];
}
