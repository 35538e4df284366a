import { annotationKey } from '../shared/annotations/credential.ts';
import { PRESET_OPTIONS } from '../shared/annotations/presets.ts';
import type { AppliedPreset } from '../shared/contract/sidecar-config.ts';

/** What a preset set, as the annotations that would do the same. */
export function presetLines(credential: string, { options }: AppliedPreset): string[] {
  const set = PRESET_OPTIONS.filter((option) => options?.[option] !== undefined);
  if (set.length === 0) return ['nothing, since the pod states those options itself'];
  return set.map((option) => `${annotationKey(credential, option)}: ${options[option]}`);
}
