/** The webhook's whole decision: a pure function from a pod to a patch. */
import type { V1PodSpec } from '@kubernetes/client-node';
import { parseAnnotations } from '../../shared/annotations/parse.ts';
import { INJECTED_LABEL, isExemptNamespace } from '../../shared/contract/names.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { survey } from '../reinjection/earlier-injection.ts';
import { placeSidecar } from '../reinjection/sidecar-placement.ts';
import type { InjectionContext, InjectionSettings } from '../settings.ts';
import { patchMounts } from './mounts.ts';
import { append, type Operation, reconcile, setKey } from './patch.ts';
import type { Pod } from './pod.ts';
import { patchProbes } from './probes.ts';
import { shareProcesses } from './process-namespace.ts';
import { withServiceHosts } from './proxy.ts';
import { findPodProblem } from './refusal-rules.ts';
import { placeReloadContainers } from './reload-container.ts';
import { checkContainerCount, encodeWithinLimit } from './size-limits.ts';
import { patchSystemTrust } from './system-trust.ts';
import { buildVolumes } from './volumes.ts';

/** The patch for a new pod, which is empty if there is nothing to do. Throws InvalidValue to refuse the pod. */
export function inject(pod: Pod, namespace: string, context: InjectionContext): Operation[] {
  // Through JSON, so that the values have no undefined fields and share nothing with the pod.
  return JSON.parse(encodeWithinLimit(buildPatch(pod, namespace, context)));
}

/** The same patch as JSON, or nothing if it is empty. */
export function injectAsJson(pod: Pod, namespace: string, context: InjectionContext): string | undefined {
  const patch = buildPatch(pod, namespace, context);
  return patch.length > 0 ? encodeWithinLimit(patch) : undefined;
}

function buildPatch(pod: Pod, namespace: string, context: InjectionContext): Operation[] {
  if (isExemptNamespace(namespace, context.namespace)) return [];
  const stated = parseAnnotations(pod.metadata?.annotations, context.presets);
  if (!stated) return [];
  const request = withServiceHosts(stated, namespace);

  const { spec } = pod;
  checkContainerCount(spec);
  const found = survey(pod);
  const problem = findPodProblem(pod, request, found, context);
  if (problem) throw new InvalidValue(problem);

  const placement = placeSidecar(spec, request, found, context);
  const volumes = buildVolumes(spec, request.credentials);
  const patch = [
    // These address init containers by their present index, so they come before the insert.
    ...patchMounts(spec, request, found, placement, context),
    ...patchSystemTrust(request.credentials, found, placement),
    ...patchProbes(found.others, placement.probes),
    ...placement.operations,
    ...reconcile('/spec/volumes', spec.volumes, ({ name }) => found.ourVolumes.has(name), volumes),
    ...addPullSecrets(spec, context),
    ...setKey('/metadata/labels', pod.metadata?.labels, INJECTED_LABEL, 'true'),
    ...shareProcesses(pod, request, found, placement),
  ];
  patch.push(...placeReloadContainers(pod, patch, request.credentials, context, placement.isKept));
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
