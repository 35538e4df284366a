import type { V1PodSpec, V1Volume } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';
import { FILES_VOLUME, FURTHER_FILES_PREFIX, filesVolumeName } from '../../shared/contract/injected-pod.ts';
import { ISSUER_ADDRESS_KEY, ISSUER_CA_KEY, TOKEN_AUDIENCE, TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import { isRunnerName } from '../../shared/contract/reload-command.ts';
import { reloadVolumes } from './reload-volume.ts';

export const STATE_VOLUME = 'podtls-state';
/** The token and the issuer's CA. Only the sidecar mounts it. */
export const ISSUER_VOLUME = 'podtls-issuer';
export const TOKEN_FILE = 'token';
const FIXED_NAMES = [FILES_VOLUME, STATE_VOLUME, ISSUER_VOLUME];

export function buildVolumes(spec: V1PodSpec, credentials: Credential[]): V1Volume[] {
  const keys = [ISSUER_CA_KEY, ISSUER_ADDRESS_KEY];
  const token = { audience: TOKEN_AUDIENCE, expirationSeconds: tokenSeconds(spec), path: TOKEN_FILE };
  // Optional, since a namespace's editors can spoil or delete it.
  const trust = { name: TRUST_CONFIG_MAP, optional: true, items: keys.map((key) => ({ key, path: key })) };
  return [
    ...credentials.map((credential) => memoryVolume(filesVolumeName(credential), [credential])),
    ...credentials.flatMap(reloadVolumes),
    memoryVolume(STATE_VOLUME, credentials),
    { name: ISSUER_VOLUME, projected: { sources: [{ serviceAccountToken: token }, { configMap: trust }] } },
  ];
}

export function holdsOurToken(volume: V1Volume): boolean {
  return volume.projected?.sources?.some((source) => source.serviceAccountToken?.audience === TOKEN_AUDIENCE) ?? false;
}

export function isOurVolumeName(name: string): boolean {
  return FIXED_NAMES.includes(name) || name.startsWith(FURTHER_FILES_PREFIX) || isRunnerName(name);
}

/** Whether a volume has both a name and a shape that we inject. */
export function looksInjected(volume: V1Volume): boolean {
  return isOurVolumeName(volume.name) && (holdsOurToken(volume) || volume.emptyDir !== undefined);
}

/** Each file takes a page, and two generations exist during a swap. */
function memoryVolume(name: string, credentials: Credential[]): V1Volume {
  const forHosts = credentials.some(({ request }) => request.hosts);
  return { name, emptyDir: { medium: 'Memory', sizeLimit: forHosts ? '128Mi' : '8Mi' } };
}

/** The kubelet renews a token with a fifth of its life left, and stops once the pod is terminating. */
function tokenSeconds({ terminationGracePeriodSeconds = 30 }: V1PodSpec): number {
  return Math.min(Math.max(3600, 5 * terminationGracePeriodSeconds), 7 * 86_400);
}
