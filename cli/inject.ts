/** `podtls inject`: the webhook's own decision, applied to files. */
import type { Document } from 'yaml';
import { parseAnnotations } from '../shared/annotations/parse.ts';
import type { Presets } from '../shared/annotations/presets.ts';
import { INJECT_ANNOTATION, isExemptNamespace } from '../shared/contract/names.ts';
import { InvalidValue } from '../shared/values/errors.ts';
import { DEFAULT_INJECTION } from '../webhook/default-settings.ts';
import { inject } from '../webhook/inject/inject.ts';
import type { Pod } from '../webhook/inject/pod.ts';
import { checkElsewhere } from './manifests/annotations-elsewhere.ts';
import type { TextFile } from './manifests/files.ts';
import { readManifests } from './manifests/objects.ts';
import { patchTree, toJson, toYaml } from './manifests/write.ts';
import { exemptNamespace, missedOptIn } from './opt-in.ts';
import { EXIT, type Outcome } from './outcome.ts';
import { presetLines } from './preset-lines.ts';
import { proxyNotes } from './proxy-notes.ts';

export interface InjectFlags {
  namespace?: string;
  output: 'yaml' | 'json';
  image: string;
  podtlsNamespace: string;
  warningsAsErrors?: boolean;
}

export function injectFiles(files: TextFile[], flags: InjectFlags, presets: Presets = {}): Outcome {
  const settings = { ...DEFAULT_INJECTION, image: flags.image, namespace: flags.podtlsNamespace, presets };
  const { documents, manifests, errors } = readManifests(files);
  const warnings: string[] = [];
  const notes: string[] = [];
  const changed = new Set<Document>();
  for (const manifest of manifests) {
    const { place, tree, object, template, flaw } = manifest;
    const warn = (text?: string): unknown =>
      text && (flags.warningsAsErrors ? errors : warnings).push(`${place}: ${text}`);
    const elsewhere = checkElsewhere(manifest, presets);
    errors.push(...elsewhere.errors.map((text) => `${place}: ${text}`));
    for (const text of [flaw, ...elsewhere.warnings]) warn(text);
    if (!template) continue;
    const { pod, path } = template;
    const namespace = object.metadata?.namespace || flags.namespace || 'default';
    const isIgnored =
      pod.metadata?.annotations?.[INJECT_ANNOTATION] && isExemptNamespace(namespace, settings.namespace);
    warn(isIgnored ? exemptNamespace(namespace) : missedOptIn(pod.metadata, object.metadata));
    try {
      const patch = inject(pod, namespace, settings);
      if (!isIgnored) notes.push(...presetNotes(pod, presets).map((note) => `${place}: ${note}`));
      const proxy = isIgnored ? undefined : proxyNotes(pod, presets);
      notes.push(...(proxy?.notes ?? []).map((note) => `${place}: ${note}`));
      for (const text of proxy?.warnings ?? []) warn(text);
      patchTree(tree, path, patch);
      if (patch.length > 0) changed.add(tree);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      errors.push(`${place}: ${error.message}`);
    }
  }
  // Nothing is printed after an error, so that a pipe to kubectl never applies half of a release.
  if (errors.length > 0) return { exitCode: EXIT.problem, errors, warnings };
  const stdout =
    flags.output === 'json'
      ? toJson(documents.flatMap(({ tree }) => (tree ? [tree.toJS()] : [])))
      : toYaml(documents, changed);
  return { exitCode: EXIT.ok, stdout, notes, warnings };
}

function presetNotes({ metadata }: Pod, presets: Presets): string[] {
  return (parseAnnotations(metadata?.annotations, presets)?.credentials ?? []).flatMap(({ name, preset }) =>
    preset ? presetLines(name, preset).map((line) => `the preset ${preset.app} sets ${line}`) : [],
  );
}
