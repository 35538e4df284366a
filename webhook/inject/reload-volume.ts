/** The volume that the sidecar shares with the container that runs a reload command. */
import type { V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';
import { methodOf } from '../../shared/annotations/reload.ts';
import { runnerName } from '../../shared/contract/reload-command.ts';

/** Both containers mount the volume at this path. It is directly under `/`, so that it lies in none of the app's mounts. */
export function reloadDirectoryOf({ name, options }: Credential): string | undefined {
  return methodOf(options.reload).command ? `/.${runnerName(name)}` : undefined;
}

export function reloadMounts(credential: Credential): V1VolumeMount[] {
  const mountPath = reloadDirectoryOf(credential);
  return mountPath ? [{ name: runnerName(credential.name), mountPath }] : [];
}

export function reloadVolumes(credential: Credential): V1Volume[] {
  return reloadMounts(credential).map(({ name }) => ({ name, emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }));
}
