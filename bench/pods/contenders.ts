import type { Manifest } from '../../e2e/support/api.ts';
import { busyboxImage } from '../../e2e/support/images.ts';
import { container, pod } from '../../e2e/support/manifests.ts';
import type { Namespace } from '../../e2e/support/namespace.ts';
import { podtlsImage } from '../../e2e/support/podtls-image.ts';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';

/** Makes the manifests of the pods that are compared. */
export interface Makers {
  /** An annotated pod, with the sidecar's image for this version of Node. */
  injected(name: string, node: number): Promise<Manifest>;
  /** The same pod behind a sidecar that does nothing, and whose startup probe passes at once. */
  baseline(name: string): Manifest;
  /** A Node process that does nothing, from the sidecar's image. */
  emptyNode(name: string, node: number): Manifest;
}

export async function contenders(namespace: Namespace, nodes: number[]): Promise<Makers> {
  const { cluster } = namespace;
  const image = await cluster.load(busyboxImage());
  const images = new Map<number, string>();
  for (const nodeVersion of nodes) images.set(nodeVersion, await cluster.load(podtlsImage({ nodeVersion })));
  const options = {
    image,
    command: ['sh', '-c', 'echo started; exec sleep 86400'],
    container: { resources: { requests: { cpu: '1m' } } },
  };

  return {
    // The release has one image, so the pod goes through the webhook first, and is created with the image swapped.
    async injected(name, node) {
      const { metadata, spec } = await namespace.create(pod({ name, ...options }), { dryRun: 'All' });
      spec.initContainers.find((each: Manifest) => each.name === SIDECAR_NAME).image = images.get(node);
      return { apiVersion: 'v1', kind: 'Pod', metadata: { name, labels: metadata.labels }, spec };
    },
    baseline(name) {
      const startupProbe = { exec: { command: ['true'] }, periodSeconds: 1 };
      const initContainers = [container({ name: 'nothing', image, restartPolicy: 'Always', startupProbe })];
      return pod({ name, ...options, inject: false, spec: { initContainers } });
    },
    emptyNode: (name, node) =>
      pod({
        name,
        image: images.get(node) ?? '',
        inject: false,
        command: ['/nodejs/bin/node', '-e', 'setInterval(() => {}, 1e6)'],
      }),
  };
}
