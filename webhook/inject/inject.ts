/** The webhook's whole decision: a pure function from a pod to a patch. */
import type { V1PodSpec } from '@kubernetes/client-node';
import type { PodRequest } from '../../shared/annotations/parse.ts';
import { INJECTED_LABEL, isExemptNamespace } from '../../shared/contract/names.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { survey } from '../reinjection/earlier-injection.ts';
import { placeSidecar } from '../reinjection/placement.ts';
import { encodePatch } from '../server/encode.ts';
import type { InjectionContext, InjectionSettings } from '../settings.ts';
import { patchMounts } from './mounts.ts';
import { append, type Operation, reconcile, setKey } from './patch.ts';
import type { Pod } from './pod.ts';
import { placeRunners } from './reload-container.ts';
import { partsFor } from './reuse.ts';
import { findObstacle } from './rules.ts';
import { checkContainerCount } from './size-limits.ts';
import { patchSystemTrust } from './system-trust.ts';

/** The patch for a new pod, which is empty if there is nothing to do. Throws InvalidValue to refuse the pod. */
export function inject(pod: Pod, namespace: string, context: InjectionContext): Operation[] {
  // Through JSON, since patches share their values, and a caller may change them.
  return JSON.parse(encodePatch(buildPatch(pod, namespace, context)));
}

/** The same patch as JSON, or nothing if it is empty. */
export function injectAsJson(pod: Pod, namespace: string, context: InjectionContext): string | undefined {
  const patch = buildPatch(pod, namespace, context);
  return patch.length > 0 ? encodePatch(patch) : undefined;
}

function buildPatch(pod: Pod, namespace: string, context: InjectionContext): Operation[] {
  const parts = isExemptNamespace(namespace, context.namespace) ? undefined : partsFor(pod.metadata?.annotations);
  if (!parts) return [];

  const { request } = parts;
  const { spec } = pod;
  checkContainerCount(spec);
  const found = survey(pod);
  const obstacle = findObstacle(pod, request, found);
  if (obstacle) throw new InvalidValue(obstacle);

  const placement = placeSidecar(spec, parts, found, context);
  const patch = [
    // These address init containers by their present index, so they come before the insert.
    ...patchMounts(spec, request.credentials, found, placement),
    ...patchSystemTrust(request.credentials, found, placement),
    ...placement.operations,
    ...reconcile('/spec/volumes', spec.volumes, ({ name }) => found.ourVolumes.has(name), parts.volumes(spec)),
    ...addPullSecrets(spec, context),
    ...shareProcesses(spec, request),
    ...setKey('/metadata/labels', pod.metadata?.labels, INJECTED_LABEL, 'true'),
  ];
  patch.push(...placeRunners(pod, patch, request.credentials, context, placement.isKept));
  return patch;
}

function addPullSecrets({ imagePullSecrets: present }: V1PodSpec, settings: InjectionSettings): Operation[] {
  const missing = settings.imagePullSecrets.filter((name) => !present?.some((secret) => secret.name === name));
  return append(
    '/spec/imagePullSecrets',
    present,
    missing.map((name) => ({ name })),
  );
}

function shareProcesses(spec: V1PodSpec, { credentials }: PodRequest): Operation[] {
  const needed = credentials.some(({ options }) => options.reload?.kind === 'signal');
  return needed && !spec.shareProcessNamespace ? [{ op: 'add', path: '/spec/shareProcessNamespace', value: true }] : [];
}
