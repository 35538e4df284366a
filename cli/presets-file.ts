/** `--presets`: an admin's own presets, from the values file that Helm gets. */
import type { Readable } from 'node:stream';
import { isMap, isScalar, type YAMLMap } from 'yaml';
import { readPreset } from '../shared/annotations/preset.ts';
import type { Preset, Presets } from '../shared/annotations/presets.ts';
import { isDnsLabel } from '../shared/values/dns.ts';
import { InvalidValue, quote } from '../shared/values/errors.ts';
import { parseFile } from './manifests/documents.ts';
import { type FileFlags, readFiles, type TextFile } from './manifests/files.ts';
import { EXIT, Failure } from './outcome.ts';

export interface PresetFlags {
  presets?: string;
}

export async function readPresetsFlag(
  { presets, filename }: PresetFlags & Partial<FileFlags>,
  stdin: () => Readable,
): Promise<Presets> {
  if (presets === undefined) return {};
  if (presets === '-' && filename?.includes('-'))
    throw new Failure(EXIT.usage, 'only one of -f and --presets can read standard input');
  const [file, another] = await readFiles({ filename: [presets] }, stdin, '--presets takes a file of Helm values');
  if (!file || another) throw new Failure(EXIT.usage, '--presets takes one file of Helm values, and not a folder');
  return parsePresets(file);
}

export function parsePresets(file: TextFile): Presets {
  // `helm get values` prints this heading, and then perhaps only `null`.
  const text = file.text.replace(/^(?:USER-SUPPLIED|COMPUTED) VALUES:/, '');
  const { documents, errors } = parseFile({ ...file, text });
  if (errors[0]) throw new Failure(EXIT.usage, errors[0]);
  // The second place is where a parent chart has our values.
  const found = documents.flatMap(
    ({ tree }) => tree?.get('presets', true) ?? tree?.getIn(['podtls', 'presets'], true) ?? [],
  );
  if (found.length === 0 && text !== file.text) return {};
  try {
    if (found.length !== 1)
      throw new InvalidValue(
        'expected Helm values with one key "presets", as in presets: { base: { reload: "signal:HUP:server" } }',
      );
    return Object.fromEntries(entriesOf(found[0], 'presets').map(([name, options]) => [name, presetOf(name, options)]));
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    throw new Failure(EXIT.usage, `${file.name}: ${error.message}`);
  }
}

function presetOf(name: string, options: unknown): Preset {
  if (!isDnsLabel(name))
    throw new InvalidValue(`a preset's name has lower-case letters, digits and "-", unlike ${quote(name)}`);
  const texts = entriesOf(options, `the preset ${name}`).map(([option, node]) => {
    const subject = `option ${option} of the preset ${name}`;
    if (!isScalar(node))
      throw new InvalidValue(`${subject} must be text, as its annotation is: join a list with commas`);
    // YAML reads 0640 as the number 416, which looks like another mode.
    if (option === 'key-mode' && typeof node.value !== 'string')
      throw new InvalidValue(`${subject} needs quotes, as in "0640"`);
    return [option, String(node.value)];
  });
  const preset = Object.fromEntries(texts);
  readPreset(name, preset);
  return preset;
}

/** As in Helm, a key with no value counts as absent, and the last of two equal keys stands. */
function entriesOf(node: unknown, subject: string): [string, unknown][] {
  const isEmpty = (value: unknown): boolean => value === null || (isScalar(value) && value.value === null);
  if (isEmpty(node)) return [];
  if (!isMap(node)) throw new InvalidValue(`${subject} must be a map`);
  const entries = new Map((node as YAMLMap).items.map(({ key, value }) => [String(key), value]));
  return [...entries].filter(([, value]) => !isEmpty(value));
}
