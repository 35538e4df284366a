/** The webhook's whole decision: a pure function from a pod to a patch. */
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { type PodRequest, parseAnnotations } from '../shared/annotations/parse.ts';
import { INJECTED_LABEL, isExemptNamespace } from '../shared/contract.ts';
import { InvalidValue } from '../shared/errors.ts';
import { containersSeenBy, isCurrent, type Survey, survey } from './earlier.ts';
import { mountsFor } from './mounts.ts';
import { append, type Operation, reconcile, setKey } from './patch.ts';
import type { Pod } from './pod.ts';
import { findObstacle } from './rules.ts';
import type { InjectionSettings } from './settings.ts';
import { buildSidecar } from './sidecar.ts';
import { buildVolumes } from './volumes.ts';

/** A mesh that redirects the pod's traffic lets none out until its proxy runs. */
const MESH_PROXIES = ['istio-proxy', 'linkerd-proxy', 'kuma-sidecar', 'consul-dataplane'];

/** The patch for a new pod, which is empty if there is nothing to do. Throws InvalidValue to refuse the pod. */
export function inject(pod: Pod, namespace: string, settings: InjectionSettings): Operation[] {
  const request = isExemptNamespace(namespace, settings.namespace)
    ? undefined
    : parseAnnotations(pod.metadata?.annotations);
  if (!request) return [];

  const { spec } = pod;
  const found = survey(spec);
  const obstacle = findObstacle(pod, request, found);
  if (obstacle) throw new InvalidValue(obstacle);

  const { startsAfter, operations } = placeSidecar(spec, request, found, settings);
  return [
    // These address init containers by their present index, so they come before the insert.
    ...patchMounts(request, found, startsAfter),
    ...operations,
    ...reconcile(
      '/spec/volumes',
      spec.volumes,
      ({ name }) => found.ourVolumes.has(name),
      buildVolumes(spec, request.credentials),
    ),
    ...addPullSecrets(spec, settings),
    ...shareProcesses(spec, request),
    ...setKey('/metadata/labels', pod.metadata?.labels, INJECTED_LABEL, 'true'),
  ];
}

interface Placement {
  /** The present index of the last init container that starts before the sidecar, or -1. */
  startsAfter: number;
  operations: Operation[];
}

function placeSidecar(
  spec: V1PodSpec,
  request: PodRequest,
  { sidecar, others }: Survey,
  settings: InjectionSettings,
): Placement {
  const containers = others.map(({ container }) => container);
  const seen = sidecar ? containersSeenBy(sidecar.container, containers) : [];
  if (sidecar && seen.length > 0 && isCurrent(sidecar.container, buildSidecar(spec, seen, request, settings))) {
    return { startsAfter: sidecar.startOrder - 1, operations: [] };
  }

  const value = buildSidecar(spec, containers, request, settings);
  if (!spec.initContainers) return { startsAfter: -1, operations: append('/spec/initContainers', undefined, [value]) };
  const index = spec.initContainers.filter((each) => each !== sidecar?.container).findLastIndex(isMeshProxy) + 1;
  const removal: Operation[] = sidecar ? [{ op: 'remove', path: sidecar.pointer }] : [];
  return {
    startsAfter: spec.initContainers.findLastIndex(isMeshProxy),
    operations: [...removal, { op: 'add', path: `/spec/initContainers/${index}`, value }],
  };
}

function isMeshProxy({ name, restartPolicy }: V1Container): boolean {
  return restartPolicy === 'Always' && MESH_PROXIES.includes(name);
}

function patchMounts({ credentials }: PodRequest, { others, ourVolumes }: Survey, startsAfter: number): Operation[] {
  return others.flatMap(({ container, pointer, startOrder }) => {
    const wanted = mountsFor(container, credentials, ourVolumes, startOrder <= startsAfter);
    return reconcile(`${pointer}/volumeMounts`, container.volumeMounts, ({ name }) => ourVolumes.has(name), wanted);
  });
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
