/** Completes a credential's options from its `app`. */

import type { AppliedPreset } from '../contract/sidecar-config.ts';
import { CREDENTIAL_OPTIONS, type CredentialOptions } from './options.ts';
import { PRESET_OPTIONS, type Preset } from './presets/preset.ts';
import { PRESETS } from './presets/table.ts';

/** An option that is stated wins, even as `none`. */
export function applyPreset(stated: CredentialOptions): { options: CredentialOptions; preset?: AppliedPreset } {
  if (!stated.app) return { options: stated };
  const { options: texts }: Preset = PRESETS[stated.app];
  // Without a certificate of its own the app serves none, and one that is evicted serves an old one until then.
  const canVerify = !stated['trust-only'] && !stated.hosts && stated.reload?.kind !== 'evict';
  const preset: AppliedPreset = { app: stated.app, options: {} };
  const options = { ...stated };
  for (const option of PRESET_OPTIONS) {
    const text = texts[option];
    if (text === undefined || option in stated || (option === 'verify-port' && !canVerify)) continue;
    preset.options[option] = text;
    Object.assign(options, { [option]: CREDENTIAL_OPTIONS[option](text) });
  }
  return { options, preset };
}
