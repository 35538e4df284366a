import { join } from 'node:path';
import { digest, digestOfFiles } from './digest.ts';
import { cachedImage, type Image } from './image-cache.ts';
import { programImage } from './images.ts';
import { podtlsImage } from './podtls-image.ts';
import { run, tools } from './run.ts';

const PACKAGES = ['krb5-user', 'libcom-err2', 'libkeyutils1', 'libss2'];

/** The real Dockerfile.kerberos on the tests' podtls image. Its Debian is a stand-in that has kadmin, so apt is not run. */
export async function kerberosImage(): Promise<Image> {
  await tools('kadmin');
  const paths = PACKAGES.map((name) => `/usr/share/doc/${name}/copyright`);
  const debian = await programImage({ name: 'debian-kadmin', programs: ['kadmin', 'ldd', 'bash'], paths });
  const podtls = await podtlsImage();
  const key = digest(debian.tag, podtls.tag, digestOfFiles('Dockerfile.kerberos'));

  return cachedImage('podtls-kerberos', key, async ({ name, archive }, work) => {
    const bases = Object.entries({ DEBIAN: debian, PODTLS: podtls });
    await run([
      ...['buildah', '--root', join(work, 'storage'), '--runroot', join(work, 'run'), '--storage-driver', 'vfs'],
      ...['build', '--isolation', 'chroot', '--file', 'Dockerfile.kerberos'],
      ...bases.flatMap(([arg, base]) => ['--build-arg', `${arg}=docker-archive:${base.archive}`]),
      ...['--disable-compression', '--format', 'docker', '--tag', `docker-archive:${archive}:${name}`, '.'],
    ]);
  });
}
