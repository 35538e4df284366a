import { machine } from 'node:os';
import { join } from 'node:path';
import { digest, digestOfFiles } from './digest.ts';
import { cachedImage, type Image } from './image-cache.ts';
import { type ImageSpec, programImage } from './images.ts';
import { run } from './run.ts';
import { NODE_VERSION } from './settings.ts';

// Distroless has all of libc6. kadmin needs this part of it, which Node does not link to.
const RESOLVER = `/usr/lib/${machine()}-linux-gnu/libresolv.so.2`;

/** Distroless has Debian's public roots, and a variable that names them. */
export const PUBLIC_ROOTS = { SSL_CERT_FILE: '/etc/ssl/certs/ca-certificates.crt' };

export interface PodtlsImageOptions {
  nodeVersion?: number;
  /** More to put in the base, such as `{ programs: ['kadmin'] }`. */
  base?: Partial<ImageSpec>;
}

/** The real Dockerfile, built on a stand-in for the distroless base: Node and its libraries, and no shell. */
export async function podtlsImage({ nodeVersion = NODE_VERSION, base }: PodtlsImageOptions = {}): Promise<Image> {
  const standIn = await baseImage({ nodeVersion, base });
  const key = digest(standIn.tag, digestOfFiles('Dockerfile', '.dockerignore', 'dist'));
  return cachedImage('podtls', key, (image, work) => buildDockerfile('.', standIn, image, work));
}

export function baseImage({ nodeVersion = NODE_VERSION, base }: PodtlsImageOptions = {}): Promise<Image> {
  // Distroless does not have node on its PATH either.
  const env = { PATH: '/usr/local/bin:/usr/sbin:/usr/bin', ...PUBLIC_ROOTS };
  const paths = [RESOLVER, PUBLIC_ROOTS.SSL_CERT_FILE];
  return programImage({ name: 'base', node: nodeVersion, shell: false, paths, env, ...base });
}

export async function buildDockerfile(
  folder: string,
  base: Image,
  { name, archive }: Image,
  work: string,
): Promise<void> {
  const storage = ['--root', join(work, 'storage'), '--runroot', join(work, 'run'), '--storage-driver', 'vfs'];
  const from = ['--build-arg', `BASE=docker-archive:${base.archive}`];
  const to = ['--disable-compression', '--format', 'docker', '--tag', `docker-archive:${archive}:${name}`];
  await run(['buildah', ...storage, 'build', '--isolation', 'chroot', ...from, ...to, folder]);
}
