/** Finds what someone else has changed in the app's folder. */
import { lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { filesDirectory, isGeneration } from './layout.ts';

/** The inode and the change time of each entry, by its path. Any write, chmod, chown or rename changes one of the two. */
export type Snapshot = Map<string, string>;

export function takeSnapshot(volume: string, generation: string): Snapshot {
  const folder = filesDirectory(volume);
  const snapshot: Snapshot = new Map();
  const note = (path: string): boolean => {
    const stats = lstatSync(join(folder, path), { throwIfNoEntry: false });
    snapshot.set(path, `${stats?.ino} ${stats?.ctimeMs}`);
    return stats?.isDirectory() === true;
  };
  // Older generations go away by themselves.
  for (const name of readdirSync(folder)) if (!isGeneration(name)) note(name);
  if (note(generation)) for (const name of readdirSync(join(folder, generation))) note(join(generation, name));
  return snapshot;
}

/** The names of the entries that differ, as the app sees them. */
export function changedNames(before: Snapshot, now: Snapshot): string[] {
  const paths = [...before.keys(), ...now.keys()].filter((path) => before.get(path) !== now.get(path));
  const names = paths.map((path) => path.split('/').at(-1) ?? path);
  return [...new Set(names.map((name) => (isGeneration(name) ? '..data' : name)))].sort();
}
