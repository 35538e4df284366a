/** Pods as the API server would hold them, with no issuer or sidecar running. */
import jsonPatch from 'fast-json-patch';
import { PODS } from '../../kube/resources.ts';
import { MemoryCluster } from '../../rig/memory-cluster.ts';
import { DEFAULT_INJECTION } from '../../webhook/default-settings.ts';
import { inject } from '../../webhook/inject/inject.ts';
import { serveApi } from './stand-in-api.ts';

export const HOUR = 3_600_000;

export function certificate(serial, hoursLeft) {
  return { serial, issuedAt: Date.now() - HOUR, notAfter: Date.now() + hoursLeft * HOUR };
}

export async function storedPods(cleanUp?) {
  const cluster = new MemoryCluster();
  const api = await serveApi(cluster, cleanUp);

  /** `records` has the parts of the record on each credential, by its name. */
  function putPod(
    name,
    { namespace = 'shop', annotations = {}, records = undefined, metadata = {}, status = {} } = {},
  ) {
    const plain = {
      metadata: {
        namespace,
        name,
        uid: name,
        labels: { app: name },
        ...metadata,
        annotations: { 'podtls.io/inject': 'true', ...annotations },
      },
      spec: { securityContext: { runAsUser: 1000 }, containers: [{ name: 'app', image: 'app' }] },
    };
    const pod = jsonPatch.applyPatch(plain, inject(plain, namespace, DEFAULT_INJECTION)).newDocument;
    const credentials = Object.entries(records ?? {}).map(([name, parts]) => ({
      name,
      class: 'default',
      trust: 'seen',
      problems: [],
      ...parts,
    }));
    if (records) pod.metadata.annotations['podtls.io/record'] = JSON.stringify({ uid: name, credentials });
    return cluster.put(PODS, {
      ...pod,
      status: { initContainerStatuses: [{ name: 'podtls', started: true }], ...status },
    });
  }
  return { cluster, api, putPod };
}
