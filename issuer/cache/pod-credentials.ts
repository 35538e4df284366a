/** Each credential that the webhook has frozen into a pod, with the state of the containers that have its files. */
import type { V1Container, V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import { filesVolumeName, sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { LIMITS, SIDECAR_NAME } from '../../shared/contract/names.ts';
import { isRunnerName } from '../../shared/contract/reload-command.ts';
import { type CredentialConfig, ON_TRUST_CHANGE, type OnTrustChange } from '../../shared/contract/sidecar-config.ts';

export interface PodCredential {
  name: string;
  class: string;
  /** `tells` stands for a hook, a signal or a command. */
  reload: 'auto' | 'evict' | 'tells' | 'none';
  onTrustChange: OnTrustChange;
  isTrustChangeStated?: true;
  /** The pod names the ports to check, or has a preset that does. */
  hasStatedPorts?: true;
  /** The pod declares ports that are dialled only before an eviction. */
  hasOtherPorts?: true;
  /** How many of the containers that have its files run, and when the longest running one started. */
  running: number;
  appStartedAt?: number;
  /** When the first of the init containers that had its files, and have ended, started. */
  initStartedAt?: number;
  restarts: number;
  /** Set while a container keeps exiting, if only this user can read the key, and the pod does not say that the app is that user. */
  doubtfulUser?: number;
  /** Set for a credential with a proxy while an init container has yet to succeed, so that the app cannot be listening. */
  isInitializing?: true;
}

export function credentialsOf(pod: V1Pod): PodCredential[] {
  const { spec, status } = pod;
  const statuses = new Map(
    [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].map((each) => [each.name, each]),
  );
  const isInitializing = spec?.initContainers?.some(
    ({ name, restartPolicy }) => restartPolicy !== 'Always' && statuses.get(name)?.state?.terminated?.exitCode !== 0,
  );
  const configs = sidecarConfigOf(pod)?.credentials.slice(0, LIMITS.credentialsPerPod) ?? [];
  return configs.map((config) => {
    const volume = filesVolumeName({ name: config.request.credential });
    const hasFiles = ({ name, volumeMounts }: V1Container): boolean =>
      name !== SIDECAR_NAME && !isRunnerName(name) && Boolean(volumeMounts?.some((mount) => mount.name === volume));
    const statusesOf = (containers: V1Container[] = []): V1ContainerStatus[] =>
      containers.filter(hasFiles).flatMap(({ name }) => statuses.get(name) ?? []);
    const all = [...statusesOf(spec?.initContainers), ...statusesOf(spec?.containers)];
    const plainInits = statusesOf(spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy !== 'Always'));
    const starts = all.flatMap(({ state }) => state?.running?.startedAt ?? []);
    return {
      ...settingsOf(config),
      running: starts.length,
      appStartedAt: earliest(starts),
      initStartedAt: earliest(plainInits.flatMap(({ state }) => state?.terminated?.startedAt ?? [])),
      restarts: all.reduce((sum, { restartCount = 0 }) => sum + restartCount, 0),
      ...(Number.isSafeInteger(config.assumedUser) && all.some(keepsExiting) && { doubtfulUser: config.assumedUser }),
      ...(isInitializing && config.request.proxy && { isInitializing }),
    };
  });
}

function keepsExiting({ restartCount = 0, ready, lastState }: V1ContainerStatus): boolean {
  return restartCount >= 2 && !ready && Boolean(lastState?.terminated?.exitCode);
}

/** Anyone can write a sidecar's configuration, so no value is taken as it stands. */
function settingsOf(config: CredentialConfig): Omit<PodCredential, 'running' | 'restarts'> {
  const { request, reload, onTrustChange, isTrustChangeStated, verifyPorts, arePortsInferred, otherPorts } = config;
  return {
    name: request.credential,
    class: request.class,
    reload: reload?.kind === 'auto' || reload?.kind === 'evict' ? reload.kind : reload ? 'tells' : 'none',
    onTrustChange: ON_TRUST_CHANGE.find((each) => each === onTrustChange) ?? 'none',
    ...(isTrustChangeStated && { isTrustChangeStated: true }),
    ...(verifyPorts && !arePortsInferred && { hasStatedPorts: true }),
    ...(otherPorts && { hasOtherPorts: true }),
  };
}

function earliest(times: (Date | string)[]): number | undefined {
  return times.length > 0 ? times.map((time) => new Date(time).getTime()).reduce((a, b) => Math.min(a, b)) : undefined;
}
