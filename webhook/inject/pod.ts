import type { V1Container, V1ObjectMeta, V1PodSpec } from '@kubernetes/client-node';
import type { Credential } from '../../shared/annotations/credential.ts';

/** A mesh that redirects the pod's traffic lets none out until its proxy runs. */
const MESH_PROXIES = ['istio-proxy', 'linkerd-proxy', 'kuma-sidecar', 'consul-dataplane'];

/** A pod as raw JSON. It may hold fields newer than these types, so it is patched and never rebuilt. */
export interface Pod {
  metadata?: V1ObjectMeta;
  spec: V1PodSpec;
}

export interface PlacedContainer {
  container: V1Container;
  /** The container's JSON pointer in the pod as it arrived. */
  pointer: string;
  /** Its place among the init containers, or Infinity for an app container. */
  startOrder: number;
}

/** The first container that gets the credential's files. An init container counts only if no other one does. */
export function appContainerOf(
  { containers, initContainers = [] }: V1PodSpec,
  { options }: Credential,
): V1Container | undefined {
  return [...containers, ...initContainers].find(({ name }) => options.containers?.includes(name) ?? true);
}

export function containersOf({ initContainers, containers }: V1PodSpec): PlacedContainer[] {
  return [
    ...(initContainers ?? []).map((container, index) => ({
      container,
      pointer: `/spec/initContainers/${index}`,
      startOrder: index,
    })),
    ...containers.map((container, index) => ({
      container,
      pointer: `/spec/containers/${index}`,
      startOrder: Infinity,
    })),
  ];
}

/** The first index among the init containers at which the sidecar can reach the issuer. */
export function afterMeshProxies(initContainers: V1Container[] | undefined): number {
  return (
    (initContainers ?? []).findLastIndex(
      ({ name, restartPolicy }) => restartPolicy === 'Always' && MESH_PROXIES.includes(name),
    ) + 1
  );
}
