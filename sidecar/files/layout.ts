/**
 * The kubelet's layout: each set of files is a generation folder, `..data` links to the current one, and each
 * visible name links through `..data`. One rename changes all of them.
 *
 * The app may be able to write in that folder, and could leave a link there to lead the sidecar into another volume. So
 * everything is made and deleted in the work folder, which the app cannot reach, and only renames cross between the two.
 */
import { randomBytes } from 'node:crypto';
import {
  linkSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { type CredentialConfig, FILES_SUBDIRECTORY } from '../../shared/contract/sidecar-config.ts';
import { markUnread } from './access-times.ts';
import { discard, setFolderMode } from './folders.ts';
import type { File } from './render.ts';

export const DATA = '..data';
export const WORK_SUBDIRECTORY = '.work';
export const WRITABLE_FOLDER = 0o755;

export function filesDirectory(volume: string): string {
  return join(volume, FILES_SUBDIRECTORY);
}

export function workDirectory(volume: string): string {
  return join(volume, WORK_SUBDIRECTORY);
}

/** The folder that the app has mounted. */
export function mountedDirectory({ directory, layout }: CredentialConfig): string {
  return layout === 'files' ? directory : filesDirectory(directory);
}

export function isGeneration(name: string): boolean {
  return /^\.\.\d{14}\.[0-9a-f]{8}$/.test(name);
}

export function currentGeneration(volume: string): string | undefined {
  const name = linkTarget(join(filesDirectory(volume), DATA));
  return name !== undefined && isGeneration(name) ? name : undefined;
}

/** Undefined for anything but a symbolic link. */
export function linkTarget(path: string): string | undefined {
  return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(path) : undefined;
}

/** Makes both folders, and removes whatever a killed write left in the work folder. */
export function prepareVolume(volume: string): void {
  mkdirSync(filesDirectory(volume), { recursive: true, mode: WRITABLE_FOLDER });
  mkdirSync(workDirectory(volume), { recursive: true, mode: 0o700 });
  removeAll(volume, workDirectory(volume), () => true);
}

/** Writes a generation in the work folder. A file that `isUnchanged` shares its memory with the current one. */
export function writeGeneration(volume: string, files: File[], isUnchanged: (file: File) => boolean): string {
  const generation = `..${new Date().toISOString().replace(/\D/g, '').slice(0, 14)}.${randomBytes(4).toString('hex')}`;
  for (const file of files) {
    const path = join(workDirectory(volume), generation, file.path);
    mkdirSync(dirname(path), { recursive: true, mode: WRITABLE_FOLDER });
    if (isUnchanged(file)) linkSync(join(filesDirectory(volume), DATA, file.path), path);
    else {
      writeFileSync(path, file.content, { mode: file.mode, flag: 'wx' });
      markUnread(path);
    }
  }
  return generation;
}

/** Moves a generation from the work folder into the app's, gives it `mode`, and makes it the current one. */
export function swapTo({ directory: volume, layout }: CredentialConfig, generation: string, mode: number): void {
  const directory = filesDirectory(volume);
  const names = readdirSync(join(workDirectory(volume), generation));
  renameSync(join(workDirectory(volume), generation), join(directory, generation));
  setFolderMode(join(directory, generation), mode);
  for (const name of names) placeLink(volume, join(directory, name), join(DATA, name));
  // The volume's root has the files already, and gets links to the folders.
  const inRoot = new Set(readdirSync(volume));
  for (const name of layout === 'files' ? [] : [DATA, ...names].filter((each) => !inRoot.has(each)))
    placeLink(volume, join(volume, name), join(FILES_SUBDIRECTORY, name));
  placeLink(volume, join(directory, DATA), generation);

  const kept = new Set([...names, DATA]);
  removeAll(volume, directory, (name) => !kept.has(name) && !isGeneration(name));
}

/** Removes every generation but these. */
export function pruneGenerations(volume: string, kept: (string | undefined)[]): void {
  removeAll(volume, filesDirectory(volume), (name) => isGeneration(name) && !kept.includes(name));
}

/** Removes the matching entries of a folder of `volume`. */
export function removeAll(volume: string, folder: string, matches: (name: string) => boolean): void {
  for (const name of readdirSync(folder).filter(matches)) discard(join(folder, name), workDirectory(volume));
}

function placeLink(volume: string, path: string, target: string): void {
  if (linkTarget(path) === target) return;
  // A rename replaces anything but a folder.
  if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) discard(path, workDirectory(volume));
  const draft = join(workDirectory(volume), 'link');
  symlinkSync(target, draft);
  renameSync(draft, path);
}
