/**
 * The process namespace that a signal needs. Through /proc, a process in it can read the files and the environment of
 * every other one of its user, so we share it only where that gives no container a key that it was denied.
 */
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { annotationKey, type Credential, sourceOf } from '../../shared/annotations/credential.ts';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { methodOf } from '../../shared/annotations/reload.ts';
import { SHARED_PROCESSES_LABEL, SIDECAR_NAME } from '../../shared/contract/names.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import type { Survey } from '../reinjection/earlier-injection.ts';
import type { Placement } from '../reinjection/sidecar-placement.ts';
import { type Operation, patchedSpec, setKey } from './patch.ts';
import type { Pod } from './pod.ts';

/** It follows the operation that gives the pod its labels. Throws InvalidValue to refuse the pod. */
export function shareProcesses(pod: Pod, request: PodRequest, found: Survey, placement: Placement): Operation[] {
  const { metadata, spec } = pod;
  const signalling = request.credentials.find(({ options }) => methodOf(options.reload).signalsProcess);
  // The label tells our own setting from the author's, when a later webhook has added a container.
  const isStated = spec.shareProcessNamespace && !metadata?.labels?.[SHARED_PROCESSES_LABEL];
  if (!signalling || isStated) return [];

  const running = found.others
    .filter(({ container, startOrder }) => startOrder > placement.startsAfter || container.restartPolicy === 'Always')
    .map(({ container }) => container);
  const { initContainers = [] } = patchedSpec(spec, placement.operations);
  const sidecars = initContainers.filter(({ name }) => name === SIDECAR_NAME);
  for (const container of running) {
    const denied = deniedTo(container, request.credentials);
    if (!denied) continue;
    if (isKeptApart(spec, container, [...sidecars, ...running.filter((each) => gets(each, denied))])) continue;
    throw new InvalidValue(
      `annotation ${sourceOf(signalling, 'reload')} sends a signal, so the containers would share their processes, and container ` +
        `${container.name}, which ${annotationKey(denied.name, 'containers')} leaves out, could read the key and the app's environment ` +
        `through /proc: reload another way; or give ${container.name} and the app different non-root runAsUser, and ${container.name} ` +
        'allowPrivilegeEscalation: false and no added capabilities; or accept it by stating shareProcessNamespace: true',
    );
  }
  if (spec.shareProcessNamespace) return [];
  return [
    { op: 'add', path: '/spec/shareProcessNamespace', value: true },
    ...setKey('/metadata/labels', metadata?.labels ?? {}, SHARED_PROCESSES_LABEL, 'true'),
  ];
}

function gets({ name }: V1Container, { options }: Credential): boolean {
  return options.containers?.includes(name) ?? true;
}

/** A credential that the container must not reach. Roots are no secret, so they count only if it gets nothing at all. */
function deniedTo(container: V1Container, credentials: Credential[]): Credential | undefined {
  const denied = credentials.filter((credential) => !gets(container, credential));
  return denied.find(({ options }) => !options['trust-only'] || denied.length === credentials.length);
}

/** Whether the kernel keeps the container from the others' processes. Root, or an image's unknown user, may be anyone. */
function isKeptApart(spec: V1PodSpec, container: V1Container, others: V1Container[]): boolean {
  const user = userOf(spec, container);
  const { allowPrivilegeEscalation, privileged, capabilities } = container.securityContext ?? {};
  const isUnprivileged =
    Boolean(user) && allowPrivilegeEscalation === false && !privileged && !capabilities?.add?.length;
  return isUnprivileged && others.map((each) => userOf(spec, each)).every((other) => other && other !== user);
}

function userOf(spec: V1PodSpec, { securityContext }: V1Container): number | undefined {
  return securityContext?.runAsUser ?? spec.securityContext?.runAsUser;
}
