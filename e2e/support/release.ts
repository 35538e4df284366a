import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { ISSUER_SERVICE, WEBHOOK_SERVICE } from '../../shared/contract/names.ts';
import type { Cluster } from './cluster.ts';
import { digest, digestOfFiles } from './digest.ts';
import { eventually } from './eventually.ts';
import type { Image } from './image-cache.ts';
import { podtlsImage } from './podtls-image.ts';
import { describePodtls, PODTLS_NAMESPACE } from './report.ts';
import { ROOT } from './settings.ts';

export interface InstallOptions {
  /** Helm values. */
  values?: object;
  /** The major version of Node in the image. */
  nodeVersion?: number;
  /** In place of `podtlsImage({ nodeVersion })`. */
  image?: Image;
}

const CHART = 'charts/podtls';

/** `helm install`, as the manual gives it. It ends when podtls can be dialled. */
export async function installPodtls(cluster: Cluster, options: InstallOptions = {}): Promise<void> {
  await helm(cluster, 'install', options);
  await servicesRouted(cluster);
}

/** Helm waits for ready pods. Until kube-proxy has seen them, a moment later, their Services refuse connections. */
export async function servicesRouted(cluster: Cluster): Promise<void> {
  for (const name of [ISSUER_SERVICE, WEBHOOK_SERVICE]) {
    const { spec } = await cluster.in(PODTLS_NAMESPACE).get('Service', name);
    await eventually(async () => (await cluster.network.connect(spec.clusterIP, spec.ports[0].port)).destroy());
  }
}

/** `helm upgrade` to exactly these values. It ends when the old pods are gone. */
export async function upgradePodtls(cluster: Cluster, options: InstallOptions = {}): Promise<void> {
  await cluster.kubectl('apply', '--server-side', '--force-conflicts', '-f', `${CHART}/crds`);
  await helm(cluster, 'upgrade', options);
  await oldPodsGone(cluster);
}

export async function uninstallPodtls(cluster: Cluster): Promise<void> {
  await cluster.helm('uninstall', 'podtls', '-n', PODTLS_NAMESPACE, '--ignore-not-found', '--wait');
  await oldPodsGone(cluster);
}

/** Installs with e2e/values.yaml. On a cluster kept from an earlier run, upgrades if anything has changed. */
export async function keepPodtlsCurrent(cluster: Cluster): Promise<void> {
  const values = parse(readFileSync(join(ROOT, 'e2e/values.yaml'), 'utf8')) ?? {};
  const image = await podtlsImage();
  const wanted = digest(image.tag, digestOfFiles(CHART), values);
  const record = join(cluster.dir, 'release');
  const installed = existsSync(record) ? readFileSync(record, 'utf8') : undefined;
  if (installed === wanted) return;

  rmSync(record, { force: true });
  if (installed) {
    await upgradePodtls(cluster, { values, image });
  } else {
    // Helm refuses to go on from an install or upgrade that was interrupted.
    if (await cluster.exists('Namespace', PODTLS_NAMESPACE)) await removeBrokenRelease(cluster);
    await installPodtls(cluster, { values, image });
  }
  writeFileSync(record, wanted);
}

async function removeBrokenRelease(cluster: Cluster): Promise<void> {
  await uninstallPodtls(cluster);
  await cluster.kubectl('delete', '--ignore-not-found', '-f', `${CHART}/crds`);
}

async function helm(
  cluster: Cluster,
  verb: string,
  { values = {}, nodeVersion, image }: InstallOptions,
): Promise<void> {
  const [repository, tag] = (await cluster.load(image ?? podtlsImage({ nodeVersion }))).split(':');
  const release = ['podtls', CHART, '-n', PODTLS_NAMESPACE, '--create-namespace', '--values', '-'];
  const settings = ['--set', `image.repository=${repository}`, '--set', `image.tag=${tag}`];
  const reset = verb === 'upgrade' ? ['--reset-values'] : [];
  const argv = ['helm', verb, ...release, ...settings, ...reset, '--wait', '--timeout', '150s'];
  const { code, stderr } = await cluster.attempt(argv, { input: JSON.stringify(values) });
  if (code !== 0) throw new Error(`helm ${verb} failed: ${stderr}\n${await describePodtls(cluster)}`);
}

async function oldPodsGone(cluster: Cluster): Promise<void> {
  await eventually(async () => {
    const pods = await cluster.in(PODTLS_NAMESPACE).list('Pod');
    return pods.every((pod) => !pod.metadata.deletionTimestamp);
  });
}
