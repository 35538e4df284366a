/**
 * The volume's root holds each file of a generation as a regular file. A rename replaces each one,
 * which is what a watcher of one file name waits for. The app sees the root under `layout: files`. So does a container
 * that starts before the sidecar, and there `fs.protected_symlinks` would not let its user open a file by our link.
 */
import { linkSync, lstatSync, mkdirSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { type CredentialConfig, FILES_SUBDIRECTORY, fileNameOf } from '../../shared/contract/sidecar-config.ts';
import { markUnread, readUnnoticed } from './access-times.ts';
import { DATA, removeAll, WORK_SUBDIRECTORY, workDirectory } from './layout.ts';
import { digestOf, type Published } from './record.ts';

/** How a file gets into the root, and whether it is there already. */
interface Placing {
  isInPlace(source: string, destination: string): boolean;
  place(source: string, destination: string): void;
}

const HARD_LINK: Placing = {
  isInPlace: (source, destination) => lstatSync(source).ino === lstatSync(destination, { throwIfNoEntry: false })?.ino,
  place: linkSync,
};

/** An app's `chown -R` would reach the root through a hard link. The root is sticky, so no rename could replace that file. */
function copying(digests: Published['digests']): Placing {
  const isAsPublished = (path: string, content: Buffer): boolean => digestOf(content) === digests[basename(path)];
  return {
    isInPlace: (_source, destination) =>
      lstatSync(destination, { throwIfNoEntry: false })?.isFile() === true &&
      isAsPublished(destination, readUnnoticed(destination)),
    place(source, destination) {
      const content = readUnnoticed(source);
      // After a restart the source is in the app's folder, where a link could lead to another file of the sidecar's.
      if (!isAsPublished(source, content)) throw new Error(`${source} is not the file that podtls wrote`);
      writeFileSync(destination, content, { mode: lstatSync(source).mode & 0o777, flag: 'wx' });
      markUnread(destination);
    },
  };
}

/** Makes the root show the generation at `folder`. A file that is in place is left alone, so this also repairs a killed run. */
export function showAsRegularFiles(config: CredentialConfig, folder: string, { digests }: Published): void {
  const { isInPlace, place } = config.writableMounts?.mayChown ? copying(digests) : HARD_LINK;
  // Outside the root, so that a watcher of the root never sees a name of ours.
  const drafts = join(workDirectory(config.directory), 'drafts');
  mkdirSync(drafts, { recursive: true });
  // Trust goes first, as the new certificate may need it. The certificate follows its key, as most watchers wait for it.
  const last = (['tls-combined.pem', 'keystore.p12', 'tls.key', 'tls.crt'] as const).map((file) =>
    fileNameOf(config, file),
  );

  function show(source: string, destination: string): void {
    const entries = readdirSync(source, { withFileTypes: true });
    const changed = entries
      .filter((entry) => entry.isFile() && !isInPlace(join(source, entry.name), join(destination, entry.name)))
      .map(({ name }) => name)
      .sort((a, b) => last.indexOf(a) - last.indexOf(b));
    mkdirSync(destination, { recursive: true, mode: 0o755 });
    // All drafts are made first, so that nothing but a rename stands between a key and its certificate.
    for (const name of changed) place(join(source, name), join(drafts, name));
    for (const name of changed) renameSync(join(drafts, name), join(destination, name));

    // A link to a folder serves any user, since the kernel guards only the last part of a path.
    const folders = config.layout === 'files' ? entries.filter((entry) => entry.isDirectory()) : [];
    for (const { name } of folders) show(join(source, name), join(destination, name));
    const kept = new Set([FILES_SUBDIRECTORY, WORK_SUBDIRECTORY, DATA, ...entries.map(({ name }) => name)]);
    removeAll(config.directory, destination, (name) => !kept.has(name));
  }
  show(folder, config.directory);
}
