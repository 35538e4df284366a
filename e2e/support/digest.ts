import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ROOT } from './settings.ts';

export function digest(...parts: unknown[]): string {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(Buffer.isBuffer(part) ? part : JSON.stringify([part]));
  return hash.digest('hex').slice(0, 16);
}

/** Of files and whole folders of the project. Hidden files are left out: a running build keeps its drafts in them. */
export function digestOfFiles(...paths: string[]): string {
  return digest(...paths.flatMap(namesAndContents));
}

function namesAndContents(path: string): (string | Buffer)[] {
  const absolute = resolve(ROOT, path);
  if (!statSync(absolute).isDirectory()) return [path, readFileSync(absolute)];
  const names = readdirSync(absolute).filter((name) => !name.startsWith('.'));
  return names.sort().flatMap((name) => namesAndContents(join(path, name)));
}
