/** Stand-ins for the public images of nginx, HAProxy, httpd, Go and the node exporter. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { digest } from './digest.ts';
import type { Image } from './image-cache.ts';
import { programImage } from './images.ts';
import { run, tools } from './run.ts';
import { CACHE_DIR, ROOT } from './settings.ts';

/** `User` is for a variant, such as the unprivileged image. */
export async function nginxImage(User?: string): Promise<Image> {
  const paths = await tools('upstream-nginx');
  return programImage({
    name: 'nginx',
    paths,
    // conda-forge's build finds its folders only when it is given a prefix.
    files: { '/usr/local/bin/nginx': `#!/bin/sh\nexec ${paths[0]} -p / "$@"\n` },
    writable: ['/var/log/nginx', '/var/run/nginx', '/var/tmp/nginx'],
    config: { User, StopSignal: 'SIGQUIT' },
  });
}

export function haproxyImage(): Promise<Image> {
  return programImage({
    name: 'haproxy',
    debianStable: true,
    programs: ['/usr/sbin/haproxy'],
    config: { User: '99', StopSignal: 'SIGUSR1' },
  });
}

/** Debian calls the program apache2, and keeps its modules in another folder. */
export function httpdImage(): Promise<Image> {
  const modules = ['mpm_event', 'authz_core', 'dir', 'ssl'].map((name) => `/usr/lib/apache2/modules/mod_${name}.so`);
  // glibc loads it only when a thread ends, so ldd does not list it.
  const libgcc = `/usr/lib/${machine()}-linux-gnu/libgcc_s.so.1`;
  const start = `#!/bin/sh
exec apache2 -DFOREGROUND -d /usr/lib/apache2 -C 'PidFile /tmp/httpd.pid' -f /usr/local/apache2/conf/httpd.conf
`;
  return programImage({
    name: 'httpd',
    debianStable: true,
    programs: ['/usr/sbin/apache2'],
    paths: [...modules, libgcc],
    files: { '/usr/local/bin/httpd-foreground': start, '/usr/local/apache2/htdocs/index.html': 'It works!\n' },
    users: { 'www-data': 33 },
    config: { Cmd: ['httpd-foreground'], StopSignal: 'SIGWINCH' },
  });
}

/** The example's source is compiled here, since the toolchain would make an image of half a gigabyte. */
export async function goImage(): Promise<Image> {
  const [configMap] = parseAllDocuments(readFileSync(join(ROOT, 'examples/go/go.yaml'), 'utf8'));
  const source = String(configMap?.getIn(['data', 'main.go']));
  const [go = ''] = await tools('upstream-go');
  const folder = join(CACHE_DIR, `go-example-${digest(source, go)}`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'main.go'), source);
  const server = join(folder, 'server');
  const env = { GOCACHE: join(CACHE_DIR, 'go-build'), GOPATH: join(folder, 'path'), CGO_ENABLED: '0' };
  await run([go, 'build', '-o', server, join(folder, 'main.go')], { env });
  return programImage({ name: 'go', paths: [server], files: { '/usr/local/bin/go': `#!/bin/sh\nexec ${server}\n` } });
}

export function nodeExporterImage(): Promise<Image> {
  return programImage({
    name: 'node-exporter',
    debianStable: true,
    programs: ['/usr/bin/prometheus-node-exporter'],
    files: { '/usr/local/bin/node_exporter': '#!/bin/sh\nexec prometheus-node-exporter "$@"\n' },
    config: { User: 'nobody' },
  });
}
