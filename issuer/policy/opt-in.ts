import { INJECTION_ENABLED, INJECTION_LABEL, isExemptNamespace } from '../../shared/contract/names.ts';
import type { Namespace } from '../cache/objects.ts';

/** Whether podtls serves the pods of a namespace. */
export function isOptedIn(namespace: Namespace, ownNamespace: string): boolean {
  return namespace.labels[INJECTION_LABEL] === INJECTION_ENABLED && !isExemptNamespace(namespace.name, ownNamespace);
}
