import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { withLock } from './lock.ts';
import { CACHE_DIR } from './settings.ts';

/** An image on disk, as a docker-archive. `cluster.load` puts it on a node. */
export interface Image {
  name: string;
  tag: string;
  archive: string;
}

/** Writes `image.archive`, and may use the folder `work` as it likes. */
type Builder = (image: Image, work: string) => Promise<void>;

const FOLDER = join(CACHE_DIR, 'images');
const KEPT_ARCHIVES = 64;

/** The image that `key` stands for. It is built only if no run on this machine has built it yet. */
export async function cachedImage(repository: string, key: string, build: Builder): Promise<Image> {
  // The letter keeps Helm and YAML from reading a tag as a number.
  const tag = `h${key}`;
  const image = { name: `localhost/${repository}:${tag}`, tag, archive: join(FOLDER, `${repository}-${tag}.tar`) };
  mkdirSync(FOLDER, { recursive: true });
  if (!existsSync(image.archive)) {
    await withLock(join(FOLDER, `${repository}.lock`), async () => {
      if (!existsSync(image.archive)) await buildInto(image, join(FOLDER, `${repository}.work`), build);
    });
  }
  utimesSync(image.archive, new Date(), new Date());
  return image;
}

async function buildInto(image: Image, work: string, build: Builder): Promise<void> {
  await rm(work, { recursive: true, force: true });
  mkdirSync(work);
  const draft = join(work, 'image.tar');
  await build({ ...image, archive: draft }, work);
  renameSync(draft, image.archive);
  await rm(work, { recursive: true });
  dropLeastRecentlyUsed();
}

function dropLeastRecentlyUsed(): void {
  const archives = readdirSync(FOLDER)
    .filter((name) => name.endsWith('.tar'))
    .map((name) => join(FOLDER, name))
    .map((path) => ({ path, used: statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0 }))
    .sort((a, b) => b.used - a.used);
  for (const { path } of archives.slice(KEPT_ARCHIVES)) rmSync(path, { force: true });
}
