import { lstatSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { digest, digestOfFiles } from './digest.ts';
import { cachedImage, type Image } from './image-cache.ts';
import { RootFs } from './rootfs.ts';
import { run, tools } from './run.ts';
import { NODE_VERSION } from './settings.ts';

export interface ImageSpec {
  name: string;
  /** Names or paths of this machine's programs. They come with their libraries, and are on the image's PATH. */
  programs?: string[];
  /** Further files and folders, such as plug-ins. Libraries that these need come too. */
  paths?: string[];
  /** Takes `programs` and `paths` from Debian's stable release, as e2e/tools unpacks it. Each program is then a path. */
  debianStable?: boolean;
  /** Text by path. One that starts with `#!` is executable. */
  files?: Record<string, string>;
  /** Folders that any user may write to, besides /tmp. */
  writable?: string[];
  /** UIDs by name, for /etc/passwd and /etc/group. root, nobody, nonroot (65532) and app (1000) are there anyway. */
  users?: Record<string, number>;
  /** The major version of a Node to put at /nodejs/bin/node. */
  node?: number;
  /** False leaves busybox out, and so the image has no shell. */
  shell?: boolean;
  env?: Record<string, string>;
  /** What a Dockerfile's USER, ENTRYPOINT, CMD and STOPSIGNAL would set. */
  config?: { User?: string; Entrypoint?: string[]; Cmd?: string[]; StopSignal?: string };
}

const PATH = '/usr/local/bin:/usr/sbin:/usr/bin:/nodejs/bin';
const USERS = { root: 0, nobody: 65534, nonroot: 65532 };
export const APP_UID = 1000;

export function busyboxImage(): Promise<Image> {
  return programImage({ name: 'busybox' });
}

/** Node and busybox, for apps given as `node -e`. */
export function nodeImage(node = NODE_VERSION): Promise<Image> {
  return programImage({ name: 'node', node });
}

/** As the stock images' entrypoints do, it starts as root and gives that up together with all groups. `then` runs as `user`. */
export function droppingRoot(user: string, uid: number, spec: ImageSpec, then = 'exec "$@"'): ImageSpec {
  const drop = `[ "$(id -u)" != 0 ] || exec /usr/bin/setpriv --reuid ${user} --regid ${user} --clear-groups "$0" "$@"`;
  return {
    ...spec,
    programs: [...(spec.programs ?? []), '/usr/bin/setpriv'],
    files: { ...spec.files, '/usr/local/bin/docker-entrypoint.sh': `#!/bin/sh -e\n${drop}\n${then}\n` },
    users: { [user]: uid },
    config: { ...spec.config, Entrypoint: ['docker-entrypoint.sh'] },
  };
}

const made = new Map<string, Promise<Image>>();

/** An image made of this machine's programs, since the cluster can pull none. */
export function programImage(spec: ImageSpec): Promise<Image> {
  const key = digest(spec);
  const image = made.get(key) ?? make(spec);
  made.set(key, image);
  return image;
}

async function make(spec: ImageSpec): Promise<Image> {
  const [source = '/'] = spec.debianStable ? await tools('debian-stable') : [];
  const programs = spec.debianStable ? (spec.programs ?? []) : await tools(...(spec.programs ?? []));
  const [node] = spec.node ? await tools(`node-${spec.node}`) : [];
  const [busybox] = spec.shell === false ? [] : await tools('busybox');
  const sources = [...programs, ...(spec.paths ?? [])];
  const inputs = [...sources.map((path) => join(source, path)), node, busybox];
  const versions = inputs.map((path) => path && lstatSync(path).mtimeMs);
  const key = digest(spec, versions, digestOfFiles('e2e/support/images.ts', 'e2e/support/rootfs.ts'));

  return cachedImage(spec.name, key, async (image, work) => {
    const root = new RootFs(join(work, 'root'), source);
    for (const path of sources) root.mirror(path);
    if (busybox) await root.addBusybox(busybox);
    await root.mirrorLibraries();
    if (node) await root.addNode(node);
    for (const path of programs) root.link(`/usr/local/bin/${basename(path)}`, path);
    for (const path of ['/tmp', ...(spec.writable ?? [])]) root.writableFolder(path);
    for (const [path, text] of Object.entries({ ...accountFiles(spec.users), ...spec.files })) root.write(path, text);
    const Env = Object.entries({ PATH, ...spec.env }).map((pair) => pair.join('='));
    await pack(image, work, { Env, ...spec.config });
  });
}

function accountFiles(users: Record<string, number> = {}): Record<string, string> {
  // The first line with a UID gives it its name, so the caller's come first.
  const all = Object.entries({ ...users, ...USERS, app: APP_UID, ...users });
  return {
    '/etc/passwd': all.map(([name, id]) => `${name}:x:${id}:${id}::/tmp:/bin/sh\n`).join(''),
    '/etc/group': [...all, ['nogroup', USERS.nobody]].map(([name, id]) => `${name}:x:${id}:\n`).join(''),
  };
}

/** Turns `work`/root into a docker-archive of one layer. */
async function pack({ name, archive }: Image, work: string, runtime: object): Promise<void> {
  const layer = join(work, 'layer.tar');
  await run(['tar', '-C', join(work, 'root'), '-cf', layer, '.']);
  const [hash] = (await run(['openssl', 'dgst', '-sha256', '-r', layer])).split(' ');
  const config = {
    architecture: process.arch.replace('x64', 'amd64'),
    os: 'linux',
    rootfs: { type: 'layers', diff_ids: [`sha256:${hash}`] },
    history: [{ created_by: 'e2e' }],
    config: runtime,
  };
  const manifest = [{ Config: 'config.json', RepoTags: [name], Layers: ['layer.tar'] }];
  writeFileSync(join(work, 'config.json'), JSON.stringify(config));
  writeFileSync(join(work, 'manifest.json'), JSON.stringify(manifest));
  await run(['tar', '-C', work, '-cf', archive, 'manifest.json', 'config.json', 'layer.tar']);
}
