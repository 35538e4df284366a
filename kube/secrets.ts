import type { V1Secret } from '@kubernetes/client-node';
import { type Cluster, ignoring, type Ref } from './cluster.ts';
import { SECRETS } from './resources.ts';

const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const MANAGED_BY_US = { [MANAGED_BY]: 'podtls-issuer' };

/** Backups choose Secrets by that label. A Secret that another tool manages keeps that tool's label. */
export function lacksOurLabel(secret: V1Secret | undefined): boolean {
  return secret?.metadata?.labels?.[MANAGED_BY] === undefined;
}

export function fromBase64(text: string | undefined): string {
  return Buffer.from(text ?? '', 'base64').toString();
}

export function toBase64(text: string | Buffer): string {
  return Buffer.from(text).toString('base64');
}

/**
 * Writes keys of a Secret, if it still is as `seen` (or absent, for undefined). Returns undefined where another
 * replica was quicker. The Secret gets no owner, so that it outlives an uninstall.
 */
export function swapSecret(
  cluster: Cluster,
  ref: Ref,
  seen: V1Secret | undefined,
  texts: Record<string, string | Buffer>,
  type = 'Opaque',
): Promise<V1Secret | undefined> {
  const data = Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, toBase64(text)]));
  const labels = { ...MANAGED_BY_US, ...seen?.metadata?.labels };
  const writing = seen
    ? cluster.replace(SECRETS, { ...seen, metadata: { ...seen.metadata, labels }, data: { ...seen.data, ...data } })
    : cluster.create(SECRETS, { metadata: { ...ref, labels }, type, data });
  return writing.catch(ignoring(409));
}
