/** The volume that the sidecar shares with the container that runs a reload command. */
import type { V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';
import { runnerName } from '../../shared/contract/reload-command.ts';

/** The same in both containers, and at the top so that no mount of the app's lies above it. */
export function runnerDirectoryOf({ name, options }: Credential): string | undefined {
  return options.reload?.kind === 'exec' ? `/.${runnerName(name)}` : undefined;
}

export function runnerMounts(credential: Credential): V1VolumeMount[] {
  const mountPath = runnerDirectoryOf(credential);
  return mountPath ? [{ name: runnerName(credential.name), mountPath }] : [];
}

export function runnerVolumes(credential: Credential): V1Volume[] {
  return runnerMounts(credential).map(({ name }) => ({ name, emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }));
}
