import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Namespace } from './namespace.ts';
import { defer } from './scope.ts';
import { ROOT } from './settings.ts';

/** Applies a file of examples/ as it is, but with `image` in place of every image. */
export async function applyExample(ns: Namespace, file: string, image?: string): Promise<void> {
  const text = readFileSync(join(ROOT, 'examples', file), 'utf8').replace(/(?<= image: ).*/g, `${image}`);
  for (const document of parseAllDocuments(text)) {
    const { kind, metadata } = await ns.apply(document.toJS());
    if (!metadata.namespace) defer(() => ns.cluster.delete(kind, metadata.name));
  }
}
