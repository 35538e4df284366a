/** The Kubernetes objects in some files, with Lists opened, and the pod that each describes. */

import { type Document, isMap, isScalar, type YAMLMap } from 'yaml';
import type { KubeObject } from '../../kube/cluster.ts';
import { optsIn } from '../../shared/annotations/parse.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import type { Pod } from '../../webhook/inject/pod.ts';
import { parseFile, type SourceDocument } from './documents.ts';
import type { TextFile } from './files.ts';
import { checkKind, isCustom } from './kinds.ts';
import { podSpecProblem } from './pod-spec.ts';

export type Path = (string | number)[];

export interface Manifest {
  /** Names the file, the document and the object, for a message. */
  place: string;
  tree: Document;
  /** Where the object is in the tree. */
  path: Path;
  /** As the API server would read it: without nulls, and with its kind even inside a PodList. */
  object: KubeObject;
  template?: { path: Path; pod: Pod };
  /** Why Kubernetes would refuse its pod, which has not opted in. */
  flaw?: string;
}

export interface Manifests {
  documents: SourceDocument[];
  manifests: Manifest[];
  errors: string[];
}

/** By shape and not by kind, which also serves custom workloads such as Argo's Rollout. */
const TEMPLATE_PATHS = [
  ['spec', 'template'],
  ['spec', 'jobTemplate', 'spec', 'template'],
  ['spec', 'jobTargetRef', 'template'],
  ['template'],
];

export function readManifests(files: TextFile[]): Manifests {
  const found: Manifests = { documents: [], manifests: [], errors: [] };
  for (const file of files) {
    const { documents, errors } = parseFile(file);
    found.documents.push(...documents);
    found.errors.push(...errors);
    for (const { place, tree } of documents) if (tree) collect(found, place, tree, [], readAsApiServer(tree));
  }
  // Most likely the command before ours in a pipe has failed, and a lint must not pass on that.
  if (found.errors.length === 0 && !found.documents.some(({ tree }) => tree)) {
    found.errors.push(`${files.map(({ name }) => name).join(', ')}: there is no manifest in it`);
  }
  return found;
}

function collect(
  found: Manifests,
  at: string,
  tree: Document,
  path: Path,
  object: (KubeObject & { items?: unknown }) | null,
): void {
  if (typeof object?.kind !== 'string') {
    const fix = Array.isArray(object) ? 'put the objects in a List, or in documents of their own' : 'it has no kind';
    found.errors.push(`${at}: not a Kubernetes object: ${fix}`);
    return;
  }
  const { apiVersion, kind, metadata, items } = object;
  if (kind.endsWith('List') && Array.isArray(items)) {
    const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    for (const [index, item] of items.entries()) {
      collect(found, `${at}, item ${index + 1}`, tree, [...path, 'items', index], { ...implied, ...item });
    }
    return;
  }
  const place = `${at} (${[kind, metadata?.name ?? metadata?.generateName].join(' ').trim()})`;
  try {
    checkKind({ ...object, kind });
    readMetadata(object, tree, path);
    found.manifests.push({ place, tree, path, object, ...findTemplate(object, tree, path) });
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    found.errors.push(`${place}: ${error.message}`);
  }
}

function findTemplate(object: KubeObject, tree: Document, base: Path): Pick<Manifest, 'template' | 'flaw'> {
  const inner =
    object.kind === 'Pod' ? [] : TEMPLATE_PATHS.find((each) => isMap(tree.getIn([...base, ...each, 'spec'])));
  if (!inner) return {};
  const pod = inner.reduce((parent: unknown, key) => (parent as Record<string, unknown>)[key], object) as Pod;
  // A custom resource's template may be of something else, or one that its controller completes, as Knative's is.
  const containers = pod.spec?.containers;
  if (isCustom(object) && !(Array.isArray(containers) && containers.every((each) => each?.name))) return {};
  const path = [...base, ...inner];
  readMetadata(pod, tree, path);
  const problem = podSpecProblem(pod.spec, inner);
  if (!problem) return { template: { path, pod } };
  if (optsIn(pod.metadata?.annotations)) throw new InvalidValue(problem);
  return isCustom(object) ? {} : { flaw: problem };
}

function readMetadata({ metadata }: KubeObject, tree: Document, path: Path): void {
  if (metadata === undefined) return;
  if (!isMap(tree.getIn([...path, 'metadata']))) throw new InvalidValue('metadata must be a map');
  for (const field of ['annotations', 'labels'] as const) {
    if (metadata[field] === undefined) continue;
    const map = tree.getIn([...path, 'metadata', field]);
    if (!isMap(map)) throw new InvalidValue(`${field} must be a map, with "KEY: VALUE" on each line and no "-"`);
    metadata[field] = readTexts(map, field.slice(0, -1));
  }
}

/** Checks that annotations or labels are text, and gives an empty one the empty text, as the API server does. */
export function readTexts({ items }: YAMLMap, noun: string): Record<string, string> {
  const entries = items.map(({ key, value }) => {
    if (value && !isScalar(value)) {
      throw new InvalidValue(
        `${noun} ${key} is a list or a map, but Kubernetes takes only text: write one value in quotes, with commas between items`,
      );
    }
    const content = (isScalar(value) ? value.value : null) ?? '';
    if (typeof content === 'string') return [String(key), content];
    const written = (isScalar(value) && value.source) || content;
    throw new InvalidValue(
      `${noun} ${key} has the unquoted value ${written}, but Kubernetes needs the quotes: write "${written}"`,
    );
  });
  return Object.fromEntries(entries);
}

function readAsApiServer(tree: Document): KubeObject {
  const plain = (_key: string, value: unknown): unknown =>
    typeof value === 'bigint' ? Number(value) : (value ?? undefined);
  return JSON.parse(JSON.stringify(tree.toJS(), plain));
}
