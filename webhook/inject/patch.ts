/** JSON Patch operations that touch nothing but their own items. */
import type { V1PodSpec } from '@kubernetes/client-node';
import jsonPatch, { type Operation } from 'fast-json-patch';
import { contains } from '../reinjection/earlier-injection.ts';

export type { Operation };

/** Kubernetes leaves an empty list out, so the first item has to create it. */
export function append<T>(pointer: string, list: readonly T[] | undefined, items: T[]): Operation[] {
  if (items.length === 0) return [];
  if (!list) return [{ op: 'add', path: pointer, value: items }];
  return items.map((value) => ({ op: 'add', path: `${pointer}/-`, value }));
}

/** Makes our items in a list equal to `wanted`, and leaves alone those that already are. */
export function reconcile<T>(
  pointer: string,
  list: readonly T[] | undefined,
  isOurs: (item: T) => boolean,
  wanted: T[],
): Operation[] {
  const ours = [...(list ?? []).entries()].filter(([, item]) => isOurs(item));
  const outdated = ours.filter(([, item]) => !wanted.some((want) => contains(item, want)));
  const missing = wanted.filter((want) => !ours.some(([, item]) => contains(item, want)));
  return [
    ...outdated.reverse().map(([index]): Operation => ({ op: 'remove', path: `${pointer}/${index}` })),
    ...append(pointer, list, missing),
  ];
}

/** What the spec would be after the patch. Neither of them changes. */
export function patchedSpec(spec: V1PodSpec, patch: Operation[]): V1PodSpec {
  const ofSpec = patch.filter(({ path }) => path.startsWith('/spec/'));
  return jsonPatch.applyPatch({ spec: structuredClone(spec) }, structuredClone(ofSpec)).newDocument.spec;
}

export function setKey(
  pointer: string,
  map: Record<string, string> | undefined,
  key: string,
  value: string,
): Operation[] {
  if (!map) return [{ op: 'add', path: pointer, value: { [key]: value } }];
  return map[key] === value ? [] : [{ op: 'add', path: `${pointer}/${jsonPatch.escapePathComponent(key)}`, value }];
}
