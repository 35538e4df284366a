/**
 * Whether anything has read a file. Under `relatime` the kernel updates an access time that is older than the file's
 * last change, unless the reader's mount is read-only. `stat` and `ls` do not count as reads.
 */
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readFileSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';

const UNREAD = new Date(0);
/** Larger than any file of ours. */
const MAX_BYTES = 16 * 2 ** 20;
const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOATIME = 0 } = constants;

/** Call it before the app can see the file, since it would wake a watcher. */
export function markUnread(path: string): void {
  utimesSync(path, UNREAD, new Date());
}

export function wasRead(path: string): boolean {
  try {
    return lstatSync(path).atimeMs > UNREAD.getTime();
  } catch {
    return false;
  }
}

/** Reads a file of ours, without that counting as a read. It throws for a link, a pipe or a huge file in its place. */
export function readUnnoticed(path: string): Buffer {
  const file = openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOATIME);
  try {
    const stats = fstatSync(file);
    if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error(`${path} is not the file that podtls wrote`);
    return readFileSync(file);
  } finally {
    closeSync(file);
  }
}

/** Whether the file system of this folder keeps access times. */
export function keepsAccessTimes(folder: string): boolean {
  const path = join(folder, 'access-time');
  writeFileSync(path, 'test');
  markUnread(path);
  readFileSync(path);
  const isKept = wasRead(path);
  unlinkSync(path);
  return isKept;
}
