/** Applies a JSON Patch to a YAML tree, which keeps the user's comments and spelling, and prints the result. */
import { randomUUID } from 'node:crypto';
import jsonPatch from 'fast-json-patch';
import { type Document, isCollection, isSeq } from 'yaml';
import type { Operation } from '../../webhook/inject/patch.ts';
import type { SourceDocument } from './documents.ts';
import type { Path } from './objects.ts';

export function patchTree(tree: Document, base: Path, patch: Operation[]): void {
  for (const operation of patch) {
    const path = [...base, ...operation.path.split('/').slice(1).map(jsonPatch.unescapePathComponent)];
    if (operation.op === 'remove') tree.deleteIn(path);
    else if (operation.op === 'replace') tree.setIn(path, nodeFor(tree, operation.value));
    else if (operation.op === 'add') add(tree, path, nodeFor(tree, operation.value));
    else throw new Error(`the webhook's patch holds the operation ${operation.op}`);
  }
}

function nodeFor(tree: Document, value: unknown): unknown {
  return tree.createNode(value, { aliasDuplicateObjects: false });
}

function add(tree: Document, path: Path, node: unknown): void {
  const parent = tree.getIn(path.slice(0, -1), true);
  const key = path.at(-1);
  if (!isCollection(parent)) throw new Error(`the webhook's patch adds to ${path.join('.')}, which is not there`);
  if (parent.items.length === 0) parent.flow = false;
  if (isSeq(parent)) parent.items.splice(key === '-' ? parent.items.length : Number(key), 0, node);
  else {
    // In place, `set` would give an empty key's scalar the new list as its value.
    parent.delete(key);
    parent.set(tree.createNode(key), node);
  }
}

/** A document that has not changed is printed as it was written. */
export function toYaml(documents: SourceDocument[], changed: Set<Document>): string {
  return documents
    .map(({ text, tree }) => {
      if (tree && (text === undefined || changed.has(tree))) return tree.toString({ lineWidth: 0, directives: false });
      return text?.replace(/^\s*\n/, '').replace(/^ +(?=#)/, '');
    })
    .join('---\n');
}

/** One object, or a List of several, as from kubectl. */
export function toJson(objects: unknown[]): string {
  const mark = randomUUID();
  const whole = objects.length === 1 ? objects[0] : { apiVersion: 'v1', kind: 'List', items: objects };
  const text = JSON.stringify(whole, (_key, value) => (typeof value === 'bigint' ? `${mark}${value}` : value), 2);
  return `${text.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1')}\n`;
}
