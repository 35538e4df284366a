/**
 * The volume's root holds each file of a generation as a regular file, by a hard link. A rename replaces each one,
 * which is what a watcher of one file name waits for. The app sees the root under `layout: files`. So does a container
 * that starts before the sidecar, and there `fs.protected_symlinks` would not let its user open a file by our link.
 */
import { linkSync, lstatSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { type CredentialConfig, FILES_SUBDIRECTORY, fileNameOf } from '../../shared/contract/sidecar-config.ts';
import { DATA, filesDirectory, removeAll } from './layout.ts';

/** Outside the root, so that a watcher of the folder never sees a name of ours. */
const DRAFTS = '..drafts';

/** Makes the root show `generation`. A file that is already in place is left alone, so this also repairs a killed run. */
export function showAsRegularFiles(config: CredentialConfig, generation: string): void {
  const drafts = join(filesDirectory(config.directory), DRAFTS);
  rmSync(drafts, { recursive: true, force: true });
  mkdirSync(drafts);
  // Trust goes first, as the new certificate may need it. The certificate follows its key, as most watchers wait for it.
  const last = (['tls-combined.pem', 'keystore.p12', 'tls.key', 'tls.crt'] as const).map((file) =>
    fileNameOf(config, file),
  );

  function show(source: string, target: string): void {
    const entries = readdirSync(source, { withFileTypes: true });
    const inode = (folder: string, name: string) => lstatSync(join(folder, name), { throwIfNoEntry: false })?.ino;
    const changed = entries
      .filter((entry) => entry.isFile() && inode(source, entry.name) !== inode(target, entry.name))
      .map(({ name }) => name)
      .sort((a, b) => last.indexOf(a) - last.indexOf(b));
    mkdirSync(target, { recursive: true, mode: 0o755 });
    // All links are made first, so that nothing but a rename stands between a key and its certificate.
    for (const name of changed) linkSync(join(source, name), join(drafts, name));
    for (const name of changed) renameSync(join(drafts, name), join(target, name));

    // A link to a folder serves any user, since the kernel guards only the last part of a path.
    const folders = config.layout === 'files' ? entries.filter((entry) => entry.isDirectory()) : [];
    for (const { name } of folders) show(join(source, name), join(target, name));
    const kept = new Set([FILES_SUBDIRECTORY, DATA, ...entries.map(({ name }) => name)]);
    removeAll(target, (name) => !kept.has(name));
  }
  show(join(filesDirectory(config.directory), generation), config.directory);
}
