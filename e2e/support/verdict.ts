/** Reads the verdict that the issuer stores on a pod. */
import { HEALTHY_CONDITION, RECORD_ANNOTATION } from '../../shared/contract/names.ts';
import type { Manifest } from './api.ts';

export function healthOf({ status }: Manifest): Manifest {
  return status.conditions?.find(({ type }: Manifest) => type === HEALTHY_CONDITION);
}

/** What the issuer has noted about the pod's one credential. */
export function recordOf({ metadata }: Manifest): Manifest {
  return JSON.parse(metadata.annotations[RECORD_ANNOTATION]).credentials[0];
}
