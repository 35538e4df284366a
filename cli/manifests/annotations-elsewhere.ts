/**
 * Our annotations outside a pod template that we can patch. Operators copy them to their pods from all kinds of
 * fields, such as `podMetadata.annotations` or `podAnnotations`.
 */
import { isMap, type YAMLMap } from 'yaml';
import { parseAnnotations } from '../../shared/annotations/parse.ts';
import type { Presets } from '../../shared/annotations/presets.ts';
import { INJECT_ANNOTATION } from '../../shared/contract/names.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import { missedOptIn, OUR_KEY } from '../opt-in.ts';
import { isCustom } from './kinds.ts';
import { type Manifest, type Path, readTexts } from './objects.ts';

export interface Findings {
  errors: string[];
  warnings: string[];
}

export function checkElsewhere({ tree, path: base, object, template }: Manifest, presets: Presets): Findings {
  const found: Findings = { errors: [], warnings: [] };
  const patched = template && [...template.path, 'metadata', 'annotations'].join();
  for (const path of annotationMaps(object, [])) {
    const map = tree.getIn([...base, ...path]);
    if ([...base, ...path].join() === patched || !isMap(map)) continue;
    const isOwn = path.join() === 'metadata,annotations';
    try {
      const warning = isOwn ? checkOwn(map, !template && !isCustom(object), presets) : checkNested(map, presets);
      if (warning) found.warnings.push(`${path.join('.')}: ${warning}`);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      // An object's own annotations seldom reach a pod.
      (isOwn ? found.warnings : found.errors).push(`${path.join('.')}: ${error.message}`);
    }
  }
  return found;
}

function checkNested(map: YAMLMap, presets: Presets): string | undefined {
  const annotations = readTexts(map, 'annotation');
  parseAnnotations(annotations, presets);
  return missedOptIn({ annotations });
}

/** These may also be a class's or a Secret's, such as `podtls.io/rotate`. */
function checkOwn(map: YAMLMap, makesNoPods: boolean, presets: Presets): string | undefined {
  const isOptedIn = parseAnnotations(readTexts(map, 'annotation'), presets) !== undefined;
  return isOptedIn && makesNoPods ? `${INJECT_ANNOTATION} has no effect here: put it on each pod template` : undefined;
}

function* annotationMaps(value: unknown, path: Path): Generator<Path> {
  if (typeof value !== 'object' || value === null) return;
  if (/annotations$/i.test(`${path.at(-1)}`) && Object.keys(value).some((key) => OUR_KEY.test(key))) yield path;
  else for (const [key, item] of Object.entries(value)) yield* annotationMaps(item, [...path, key]);
}
