/** The ways in which people mean to opt in and do not. The webhook never sees such a pod, so only we can tell them. */
import type { V1ObjectMeta } from '@kubernetes/client-node';
import { INJECT_ANNOTATION, INJECTION_LABEL } from '../shared/contract/names.ts';

export const OUR_KEY = /(^|\.)podtls\.io\//i;

/** `owner` is the metadata of the workload whose template this is. */
export function missedOptIn(pod: V1ObjectMeta = {}, owner?: V1ObjectMeta): string | undefined {
  if (pod.annotations?.[INJECT_ANNOTATION] !== undefined) return undefined;
  if (owner?.annotations?.[INJECT_ANNOTATION] !== undefined) {
    return `${INJECT_ANNOTATION} is on the workload, where it has no effect: move it to the pod template's annotations`;
  }
  const fix = `add the annotation ${INJECT_ANNOTATION}: "true"`;
  const label = [INJECT_ANNOTATION, INJECTION_LABEL].find((key) => pod.labels?.[key] !== undefined);
  if (label) return `the label ${label} has no effect on a pod: ${fix}`;
  const stray = Object.keys(pod.annotations ?? {}).find((key) => OUR_KEY.test(key));
  return stray && `the annotation ${stray} has no effect, since the pod has not opted in: ${fix}`;
}

export function exemptNamespace(namespace: string): string {
  return `podtls never injects pods in the namespace ${namespace}: run the pod in another`;
}

export function unlabelledNamespace(namespace: string): string {
  return `the namespace ${namespace} is not labelled: kubectl label --overwrite namespace ${namespace} ${INJECTION_LABEL}=enabled`;
}
