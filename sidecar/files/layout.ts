/**
 * The kubelet's layout: each set of files is a generation folder, `..data` links to the current one, and each
 * visible name links through `..data`. One rename changes all of them.
 */
import { randomBytes } from 'node:crypto';
import {
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { type CredentialConfig, FILES_SUBDIRECTORY } from '../../shared/contract/sidecar-config.ts';
import type { File } from './render.ts';

export const DATA = '..data';
const NEXT_DATA = '..data_tmp';

export function filesDirectory(volume: string): string {
  return join(volume, FILES_SUBDIRECTORY);
}

/** The folder that the app has mounted. */
export function mountedDirectory({ directory, layout }: CredentialConfig): string {
  return layout === 'files' ? directory : filesDirectory(directory);
}

export function currentGeneration(volume: string): string | undefined {
  try {
    return readlinkSync(join(filesDirectory(volume), DATA));
  } catch {
    return undefined;
  }
}

/** Writes a generation that nobody sees yet. A file that `isUnchanged` shares its memory with the current one. */
export function writeGeneration(volume: string, files: File[], isUnchanged: (file: File) => boolean): string {
  const directory = filesDirectory(volume);
  const generation = `..${new Date().toISOString().replace(/\D/g, '').slice(0, 14)}.${randomBytes(4).toString('hex')}`;
  for (const file of files) {
    const path = join(directory, generation, file.path);
    mkdirSync(dirname(path), { recursive: true, mode: 0o755 });
    if (isUnchanged(file)) linkSync(join(directory, DATA, file.path), path);
    else writeFileSync(path, file.content, { mode: file.mode, flag: 'wx' });
  }
  return generation;
}

export function swapTo({ directory: volume, layout }: CredentialConfig, generation: string): void {
  const directory = filesDirectory(volume);
  const names = readdirSync(join(directory, generation));
  addLinks(directory, DATA, names);
  // The volume's root has the files already, and gets links to the folders.
  if (layout !== 'files') addLinks(volume, FILES_SUBDIRECTORY, [DATA, ...names]);

  rmSync(join(directory, NEXT_DATA), { force: true });
  symlinkSync(generation, join(directory, NEXT_DATA));
  renameSync(join(directory, NEXT_DATA), join(directory, DATA));

  const kept = new Set([...names, FILES_SUBDIRECTORY]);
  for (const folder of [directory, volume]) removeAll(folder, (name) => !kept.has(name) && !name.startsWith('..'));
}

/** Removes every generation but these, with whatever a killed write left behind. */
export function pruneGenerations(volume: string, kept: (string | undefined)[]): void {
  removeAll(filesDirectory(volume), (name) => name.startsWith('..') && name !== DATA && !kept.includes(name));
}

export function removeAll(folder: string, matches: (name: string) => boolean): void {
  mkdirSync(folder, { recursive: true, mode: 0o755 });
  for (const name of readdirSync(folder).filter(matches)) rmSync(join(folder, name), { recursive: true, force: true });
}

function addLinks(folder: string, through: string, names: string[]): void {
  const present = new Set(readdirSync(folder));
  for (const name of names) if (!present.has(name)) symlinkSync(join(through, name), join(folder, name));
}
