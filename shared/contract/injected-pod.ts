/** Reads back what the webhook added to a pod. */

import { isDnsLabel, isObjectName } from '../values/dns.ts';
import { DEFAULT_CREDENTIAL, SIDECAR_NAME } from './names.ts';
import { CONFIG_ENV, type CredentialConfig, type SidecarConfig } from './sidecar-config.ts';

export const FILES_VOLUME = 'podtls';
export const FURTHER_FILES_PREFIX = 'podtls-files-';

export function filesVolumeName({ name }: { name: string }): string {
  return name === DEFAULT_CREDENTIAL ? FILES_VOLUME : FURTHER_FILES_PREFIX + name;
}

interface StoredPod {
  spec?: { initContainers?: { name: string; env?: { name: string; value?: string }[] }[] };
}

/** The configuration that was frozen into the pod. Undefined without a sidecar. */
export function sidecarConfigOf({ spec }: StoredPod): SidecarConfig | undefined {
  const sidecar = spec?.initContainers?.find(({ name }) => name === SIDECAR_NAME);
  const text = sidecar?.env?.find(({ name }) => name === CONFIG_ENV)?.value;
  if (!text) return undefined;
  try {
    const config = JSON.parse(text);
    return config.issuer.host && config.credentials.every(isWellFormed) ? config : undefined;
  } catch {
    // Anyone can write a container of this name, and one such pod must not break the code that reads all pods.
    return undefined;
  }
}

function isWellFormed({ request }: CredentialConfig): boolean {
  return (
    Array.isArray(request.names) &&
    typeof request.credential === 'string' &&
    isDnsLabel(request.credential) &&
    isObjectName(request.class)
  );
}
