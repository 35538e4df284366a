/** Runs the apps in examples/ on this machine's own builds of their programs. */
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Manifest } from './api.ts';
import type { Cluster } from './cluster.ts';
import { eventually } from './eventually.ts';
import { isReady, type Namespace } from './namespace.ts';
import { defer } from './scope.ts';
import { ROOT } from './settings.ts';
import { standInFor } from './stand-in-images.ts';

/** The password in each Secret that an example has the user make. */
export const PASSWORD = randomBytes(16).toString('hex');

function readExample(name: string): Manifest[] {
  const folder = join(ROOT, 'examples', name);
  return readdirSync(folder)
    .flatMap((file) => parseAllDocuments(readFileSync(join(folder, file), 'utf8')))
    .map((document): Manifest => document.toJS());
}

/** The objects of examples/NAME, with this machine's images and, if given, a shorter lifetime. */
export async function exampleObjects(ns: Namespace, name: string, lifetime?: string): Promise<Manifest[]> {
  const objects = readExample(name);
  for (const { metadata, spec } of objects.flatMap((object) => object.spec?.template ?? [])) {
    if (lifetime) metadata.annotations['podtls.io/lifetime'] = lifetime;
    for (const container of spec.containers) container.image = await ns.cluster.load(standInFor(container.image));
  }
  return objects;
}

/** Tags this machine's images with the public names that examples/NAME uses, so that its files apply unchanged. */
export async function loadUnderPublicNames(cluster: Cluster, name: string): Promise<void> {
  const containers = readExample(name).flatMap((object) => (object.spec?.template ?? object).spec?.containers ?? []);
  for (const image of new Set<string>(containers.map((container) => container.image))) {
    const publicName = `docker.io/${image.includes('/') ? '' : 'library/'}${image}`;
    const standIn = await cluster.load(standInFor(image));
    await cluster.exec(['ctr', '-n', 'k8s.io', 'images', 'tag', '--force', standIn, publicName]);
  }
}

/** Also does what the examples leave to the user and the cluster: it makes their passwords and volumes. */
export async function applyObjects(ns: Namespace, objects: Manifest[]): Promise<void> {
  for (const object of objects) {
    await addPasswords(ns, object);
    await addVolumes(ns, object);
    for (const subject of object.subjects ?? []) subject.namespace = ns.name;
    await ns.apply(object);
    if (object.kind.startsWith('Cluster')) defer(() => ns.delete(object.kind, object.metadata.name));
  }
}

async function addPasswords(ns: Namespace, { spec }: Manifest): Promise<void> {
  const variables = spec?.template?.spec.containers.flatMap(({ env = [] }: Manifest) => env) ?? [];
  for (const { name, key } of variables.flatMap(({ valueFrom }: Manifest) => valueFrom?.secretKeyRef ?? []))
    await ns.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { [key]: PASSWORD } });
}

/** The cluster has no provisioner. A local volume is root's until the kubelet gives it to the fsGroup, as a disk is. */
async function addVolumes({ cluster, name: storageClassName }: Namespace, { metadata, spec }: Manifest): Promise<void> {
  for (const claim of spec?.volumeClaimTemplates ?? []) {
    claim.spec.storageClassName = storageClassName;
    for (let replica = 0; replica < (spec.replicas ?? 1); replica++) {
      const name = `${storageClassName}-${metadata.name}-${claim.metadata.name}-${replica}`;
      const path = join(cluster.dir, 'volumes', name);
      mkdirSync(path, { recursive: true });
      const anyNode = { matchExpressions: [{ key: 'kubernetes.io/os', operator: 'Exists' }] };
      const volume = {
        storageClassName,
        capacity: claim.spec.resources.requests,
        accessModes: claim.spec.accessModes,
        local: { path },
        nodeAffinity: { required: { nodeSelectorTerms: [anyNode] } },
      };
      await cluster.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec: volume });
      defer(() => cluster.delete('PersistentVolume', name));
    }
  }
}

/** The data of a route of Prometheus's API, which the examples keep on loopback. */
export async function askPrometheus(ns: Namespace, path: string): Promise<Manifest> {
  const get = ['wget', '-qO-', `http://127.0.0.1:9090/api/v1/${path}`];
  return JSON.parse(await ns.exec('prometheus-0', get, { container: 'prometheus' })).data;
}

/** A ready pod with the label `app: APP`. */
export function readyPodOf(ns: Namespace, app: string): Promise<{ name: string; ip: string }> {
  const look = async () => {
    const pod = (await ns.list('Pod', { labelSelector: `app=${app}` })).find(isReady);
    if (!pod) throw new Error(`no pod of ${app} is ready`);
    return { name: pod.metadata.name, ip: pod.status.podIP };
  };
  return eventually(look, { timeout: 180_000, interval: 500 });
}

/** One sample of a sidecar's default credential, such as `podtls_reloads_total` with the result `success`. */
export async function sidecarMetric(ns: Namespace, ip: string, name: string, result?: string): Promise<number> {
  const { text } = await ns.cluster.network.request(`http://${ip}:9405/metrics`);
  const series = `${name}{credential="default"${result ? `,result="${result}"` : ''}} `;
  return Number(
    text
      .split('\n')
      .find((line) => line.startsWith(series))
      ?.slice(series.length),
  );
}
