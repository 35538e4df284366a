import type { V1Container, V1ObjectMeta, V1PodSpec } from '@kubernetes/client-node';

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
