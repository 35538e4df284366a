/**
 * What is remembered of a namespace's trust ConfigMap. The namespace's editors can make it large, so its text is not
 * kept.
 */

import type { V1ConfigMap } from '@kubernetes/client-node';
import { FIELD_MANAGER } from '../../kube/cluster.ts';
import { SHARED_TRUST_LABEL } from '../../shared/contract/names.ts';
import { digest } from '../runtime/digest.ts';

export interface Fingerprint {
  digest: string;
  bytes: number;
}

export interface TrustConfigMap {
  /** Only the keys that podtls might have written. */
  keys: Map<string, Fingerprint>;
  isShared: boolean;
  /** Whether the issuer has written it. A copy that someone made may have our labels too. */
  isOurs: boolean;
  resourceVersion: string | undefined;
}

const OUR_KEY = /^(ca\.crt|issuer-ca\.crt|issuer-address|class\.[-.a-z0-9]{1,63}\.crt)$/;
/** This limit is far above the number of classes that one namespace uses. */
const MAX_KEYS = 512;

export function trimTrustConfigMap({ metadata, data = {} }: V1ConfigMap): TrustConfigMap {
  const ours = Object.entries(data).filter(([key]) => OUR_KEY.test(key));
  return {
    keys: new Map(ours.slice(0, MAX_KEYS).map(([key, text]) => [key, fingerprintOf(text)])),
    isShared: metadata?.labels?.[SHARED_TRUST_LABEL] !== undefined,
    isOurs: metadata?.managedFields?.some(({ manager }) => manager === FIELD_MANAGER) ?? false,
    resourceVersion: metadata?.resourceVersion,
  };
}

export function fingerprintOf(text: string): Fingerprint {
  return { digest: digest(text), bytes: Buffer.byteLength(text) };
}
