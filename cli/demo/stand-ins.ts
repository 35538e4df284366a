/** Stands in for what the API server and the controllers would add to a user's manifests. */

import type { V1ConfigMap, V1Namespace, V1Pod, V1Service, V1StatefulSet } from '@kubernetes/client-node';
import { parsePolicy, parseSource } from '../../issuer/index.ts';
import { type KubeObject, refOf } from '../../kube/cluster.ts';
import { CLASSES, CONFIG_MAPS, type CredentialClass, NAMESPACES, NODES, SERVICES } from '../../kube/resources.ts';
import { installedCluster, LOCAL_SETTINGS } from '../../rig/local-podtls.ts';
import type { MemoryCluster } from '../../rig/memory-cluster.ts';
import { INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import type { Pod } from '../../webhook/inject/pod.ts';
import type { Manifest } from '../manifests/objects.ts';

export interface World {
  cluster: MemoryCluster;
  /** What stands in for each class's source, if anything does. */
  classNotes: Map<string, string>;
  /** Classes whose credentials are no certificates of our making, and so cannot be shown. */
  outOfReach: Set<string>;
  errors: string[];
}

const NODE = { name: 'demo-node', ip: '192.0.2.10' };

/** The demo's issuer must never call a signer or a KDC that the file names. */
export function buildWorld(manifests: Manifest[], defaultNamespace: string): World {
  const world: World = { cluster: installedCluster(), classNotes: new Map(), outOfReach: new Set(), errors: [] };
  const { cluster } = world;
  const placed = manifests.map(({ place, object }) => ({ place, object: inNamespace(object, defaultNamespace) }));
  const ofKind = <T>(kind: string) =>
    placed.filter(({ object }) => object.kind === kind) as { place: string; object: T }[];

  cluster.put(NODES, {
    metadata: { name: NODE.name },
    status: { addresses: [{ type: 'InternalIP', address: NODE.ip }] },
  });
  for (const { object } of placed)
    putNamespace(cluster, refOf(object).namespace, { [INJECTION_LABEL]: INJECTION_ENABLED });
  for (const { object } of ofKind<V1Namespace>('Namespace'))
    putNamespace(cluster, object.metadata?.name, object.metadata?.labels);
  for (const { object } of ofKind<V1ConfigMap>('ConfigMap')) cluster.put(CONFIG_MAPS, object);
  for (const [index, { object }] of ofKind<V1Service>('Service').entries()) {
    const { clusterIP, type } = object.spec ?? {};
    const clusterIPs = type === 'ExternalName' ? [] : [String(clusterIP || address('10.96', index))];
    cluster.put(SERVICES, { ...object, spec: { ...object.spec, clusterIPs } });
  }
  for (const { place, object } of ofKind<CredentialClass>('CredentialClass')) {
    try {
      putClass(world, object);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      world.errors.push(`${place}: ${error.message}`);
    }
  }
  return world;
}

/** The first pod that a workload would create, and the IP that it gets. */
export function firstPod(
  owner: KubeObject,
  template: Pod,
  defaultNamespace: string,
  index: number,
): { pod: V1Pod; ip: string } {
  const base = owner.metadata?.name ?? owner.metadata?.generateName?.replace(/-$/, '') ?? 'pod';
  const isStateful = owner.kind === 'StatefulSet';
  const name = owner.kind === 'Pod' && owner.metadata?.name ? base : `${base}-${isStateful ? 0 : `demo${index}`}`;
  const identity = isStateful && { hostname: name, subdomain: (owner as V1StatefulSet).spec?.serviceName };
  const ordinal = isStateful && { 'statefulset.kubernetes.io/pod-name': name, 'apps.kubernetes.io/pod-index': '0' };
  const { annotations, labels } = template.metadata ?? {};
  return {
    pod: {
      metadata: {
        namespace: owner.metadata?.namespace || defaultNamespace,
        name,
        annotations,
        labels: { ...labels, ...ordinal },
      },
      spec: { ...template.spec, ...identity, nodeName: NODE.name },
    },
    ip: template.spec.hostNetwork ? NODE.ip : address('10.244', index),
  };
}

function putClass({ cluster, classNotes, outOfReach }: World, object: CredentialClass): void {
  const { name } = refOf(object);
  if (!name) throw new InvalidValue('metadata.name is missing');
  const { source, additionalTrust } = parsePolicy(name, object.spec);
  const {
    name: kind,
    kind: { description },
  } = parseSource(source);

  const present = additionalTrust.filter(
    ({ configMapName }) =>
      cluster.list(CONFIG_MAPS, { namespace: LOCAL_SETTINGS.namespace, name: configMapName }).length > 0,
  );
  const isManaged = description.managed;
  const notes = [
    ...(isManaged ? [] : [`a managed CA stands in for its source ${kind}`]),
    ...(present.length < additionalTrust.length ? ['additionalTrust that is not in the files is left out'] : []),
  ];
  if (description.names !== 'all') outOfReach.add(name);
  classNotes.set(name, outOfReach.has(name) ? `its source ${kind} needs a real cluster` : notes.join('; '));
  const spec = { ...(object.spec as object), additionalTrust: present, source: isManaged ? source : { managedCA: {} } };
  cluster.put(CLASSES, { metadata: { name }, spec });
}

function putNamespace(cluster: MemoryCluster, name = '', labels: Record<string, string> = {}): void {
  cluster.put(NAMESPACES, { metadata: { name, labels: { ...labels, 'kubernetes.io/metadata.name': name } } });
}

function inNamespace(object: KubeObject, defaultNamespace: string): KubeObject {
  return { ...object, metadata: { ...object.metadata, namespace: object.metadata?.namespace || defaultNamespace } };
}

function address(network: string, index: number): string {
  return `${network}.${Math.floor(index / 200)}.${(index % 200) + 10}`;
}
