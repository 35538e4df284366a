/** Changes folders in which the app may write, without ever following a link that it has put there. */
import { randomUUID } from 'node:crypto';
import {
  closeSync,
  constants,
  fchmodSync,
  lstatSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  unlinkSync,
} from 'node:fs';
import { join } from 'node:path';

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW } = constants;

/** Does nothing to a folder that the app has taken over, whose mode the sidecar may no longer change. */
export function setFolderMode(path: string, mode: number): void {
  unlessForbidden(() => {
    const folder = openSync(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    try {
      fchmodSync(folder, mode);
    } finally {
      closeSync(folder);
    }
  });
}

/**
 * Removes a file or a tree, as far as the sidecar may. `rmSync` would follow a link that the app swaps in for a folder
 * while it works, so each folder is first moved into `workFolder`, where the app cannot rename it.
 */
export function discard(path: string, workFolder: string): void {
  unlessForbidden(() => {
    if (!lstatSync(path).isDirectory()) return unlinkSync(path);
    setFolderMode(path, 0o700);
    const moved = join(workFolder, randomUUID());
    renameSync(path, moved);
    if (!lstatSync(moved).isDirectory()) return unlinkSync(moved);
    for (const name of readdirSync(moved)) discard(join(moved, name), workFolder);
    return rmdirSync(moved);
  });
}

/** What another user owns stays, and the app may delete a thing first. Neither must stop a renewal. */
function unlessForbidden(change: () => void): void {
  try {
    change();
  } catch (error) {
    if (!['EPERM', 'EACCES', 'ENOTEMPTY', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
  }
}
