import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { bin } from '../../package.json';
import { defer } from './scope.ts';
import { ROOT, RUN_DIR } from './settings.ts';

/** A home folder, and a `PATH` on which the built command has each name that npm would give it. */
export function installedCommand(): { HOME: string; PATH: string } {
  const folder = mkdtempSync(join(RUN_DIR, 'bin-'));
  defer(async () => rmSync(folder, { recursive: true }));
  for (const [name, file] of Object.entries(bin)) symlinkSync(join(ROOT, file), join(folder, name));
  return { HOME: folder, PATH: folder + delimiter + process.env.PATH };
}
