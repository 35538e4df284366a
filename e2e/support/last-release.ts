/** The last release, built from its commit. The working tree may have the same version, so tests tell the two apart by the name of the image. */
import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { digest } from './digest.ts';
import { cachedImage, type Image } from './image-cache.ts';
import { baseImage, buildDockerfile } from './podtls-image.ts';
import { servicesRouted } from './release.ts';
import { PODTLS_NAMESPACE } from './report.ts';
import { run } from './run.ts';
import { RUN_DIR } from './settings.ts';

const COMMIT = '6a5f3d6';

async function checkOut(folder: string): Promise<string> {
  mkdirSync(folder);
  await run(['git', 'archive', '--output', `${folder}.tar`, COMMIT]);
  await run(['tar', '-C', folder, '-xf', `${folder}.tar`]);
  return folder;
}

export async function lastReleaseImage(): Promise<Image> {
  const base = await baseImage();
  return cachedImage('podtls-released', digest(base.tag, COMMIT), async (image, work) => {
    const source = await checkOut(join(work, 'source'));
    await run(['env', '-C', source, 'node', 'scripts/build.mjs'], { env: { npm_config_prefer_offline: 'true' } });
    await buildDockerfile(source, base, image, work);
  });
}

export async function lastReleaseChart(): Promise<string> {
  return join(await checkOut(join(mkdtempSync(join(RUN_DIR, 'last-release-')), 'source')), 'charts/podtls');
}

export async function installLastRelease(cluster: Cluster): Promise<void> {
  const chart = await lastReleaseChart();
  const [repository, tag] = (await cluster.load(lastReleaseImage())).split(':');
  const image = ['--set', `image.repository=${repository},image.tag=${tag}`];
  await cluster.helm('install', 'podtls', chart, '-n', PODTLS_NAMESPACE, '--create-namespace', ...image, '--wait');
  await servicesRouted(cluster);
}
