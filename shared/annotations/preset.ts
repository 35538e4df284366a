/** Completes a credential's options from its `app`. */

import type { AppliedPreset } from '../contract/sidecar-config.ts';
import { CREDENTIAL_OPTIONS, type StatedOptions, withoutOwnCertificate } from './options.ts';
import { PRESET_OPTIONS, type Preset } from './presets/preset.ts';
import { PRESETS } from './presets/table.ts';
import { methodOf } from './reload.ts';

/** An option that is stated wins, even as `none`. */
export function applyPreset(stated: StatedOptions): { options: StatedOptions; preset?: AppliedPreset } {
  if (!stated.app) return { options: stated };
  const { options: texts }: Preset = PRESETS[stated.app];
  // Without a certificate of its own the app serves none, and one that is evicted serves an old one until then.
  const canVerify = !withoutOwnCertificate(stated) && methodOf(stated.reload).evicts !== 'always';
  const preset: AppliedPreset = { app: stated.app, options: {} };
  const options = { ...stated };
  for (const option of PRESET_OPTIONS) {
    const text = texts[option];
    if (text === undefined || option in stated || (option === 'verify-port' && !canVerify)) continue;
    // What the preset says of its own reload does not hold for one that the pod states.
    if (option === 'on-trust-change' && text === 'reload' && 'reload' in stated) continue;
    preset.options[option] = text;
    Object.assign(options, { [option]: CREDENTIAL_OPTIONS[option].read(text) });
  }
  return { options, preset };
}
