/**
 * A record, in the sidecar, of what we wrote. When the pod comes again, as a copy or after another webhook, it tells
 * our own values, which we may update, from what others have set since, which stays.
 */
import { hash } from 'node:crypto';
import type { V1Container, V1EnvVar, V1ResourceRequirements } from '@kubernetes/client-node';
import type { PodRequest } from '../../shared/annotations/parse.ts';

export const STAMP_ENV = 'PODTLS_INJECTED';

export interface Stamp {
  /** A digest of the release, its settings and the annotations. A sidecar with another digest is replaced whole. */
  origin: string;
  /** A digest of the security context. */
  security: string;
  resources: V1ResourceRequirements;
}

export function stampOf(sidecar: V1Container, request: PodRequest): Stamp {
  const { env, securityContext, resources = {}, ...fixed } = sidecar;
  return {
    origin: digestOf(JSON.stringify([request, fixed, env?.map(({ name }) => name)])),
    security: securityDigest(sidecar),
    resources,
  };
}

export function stampVariable(stamp: Stamp): V1EnvVar {
  return { name: STAMP_ENV, value: JSON.stringify(stamp) };
}

export function readStamp({ env }: V1Container): Partial<Stamp> {
  const text = env?.find(({ name }) => name === STAMP_ENV)?.value ?? '';
  try {
    return text.length < 4096 ? { ...JSON.parse(text) } : {};
  } catch {
    return {};
  }
}

/** Sorts the fields, since the API server returns them in an order of its own. */
export function securityDigest({ securityContext = {} }: V1Container): string {
  const fields = Object.entries(securityContext).filter(([, value]) => value !== undefined);
  return digestOf(JSON.stringify(fields.sort(([a], [b]) => (a < b ? -1 : 1))));
}

function digestOf(text: string): string {
  return hash('sha256', text).slice(0, 12);
}
