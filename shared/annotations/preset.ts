/** Completes a credential's options from its `app`. */

import type { AppliedPreset } from '../contract/sidecar-config.ts';
import { InvalidValue } from '../values/errors.ts';
import { nearest } from '../values/nearest.ts';
import {
  CREDENTIAL_OPTIONS,
  type Declaration,
  POD_OPTIONS,
  readValue,
  type StatedOptions,
  withoutOwnCertificate,
} from './options.ts';
import { BUILT_IN_PRESETS, PRESET_OPTIONS, type Preset, type Presets } from './presets.ts';
import { methodOf } from './reload.ts';

type PresetValues = StatedOptions & { 'run-as-user'?: number };

const DECLARATIONS = new Map<string, Declaration>([
  ...PRESET_OPTIONS.map((option): [string, Declaration] => [option, CREDENTIAL_OPTIONS[option]]),
  ['run-as-user', POD_OPTIONS['run-as-user']],
]);

/** The reader of `podtls.io/app`. */
export function presetName(own: Presets): Declaration<string> {
  return {
    read(text) {
      const name = text.toLowerCase();
      if (Object.hasOwn(own, name) || Object.hasOwn(BUILT_IN_PRESETS, name)) return name;
      const names = Object.keys({ ...BUILT_IN_PRESETS, ...own }).sort();
      throw new InvalidValue(
        `expected one of ${names.join(', ')}. Others come from the Helm value presets, which podtls inject and demo take with --presets`,
      );
    },
  };
}

/** Throws InvalidValue, naming the preset and the option. */
export function readPreset(name: string, preset: Preset): PresetValues {
  const entries = Object.entries(preset).map(([option, text]) => {
    const subject = `option ${option} of the preset ${name}`;
    const declaration = DECLARATIONS.get(option);
    if (declaration) return [option, readValue(subject, text, declaration)];
    throw new InvalidValue(
      `${subject} is unknown; the nearest one that a preset can set is ${nearest(option, [...DECLARATIONS.keys()])}`,
    );
  });
  return Object.fromEntries(entries);
}

/**
 * An option that is stated wins, even as `none`. One of the admin's `own` presets takes the place of a built-in one of
 * its name, so that a release which adds that name changes no pod.
 */
export function applyPreset(
  stated: StatedOptions,
  own: Presets,
): { options: StatedOptions; preset?: AppliedPreset; imageUser?: number } {
  const { app } = stated;
  if (!app) return { options: stated };
  const texts = (Object.hasOwn(own, app) ? own[app] : BUILT_IN_PRESETS[app]) ?? {};
  const values = readPreset(app, texts);
  const both = { ...values, ...stated };
  // Without a certificate of its own the app serves none, and one that is evicted serves an old one until then.
  const canVerify = !withoutOwnCertificate(both) && methodOf(both.reload).evicts !== 'always';
  const preset: AppliedPreset = { app, options: {} };
  const options = { ...stated };
  for (const option of PRESET_OPTIONS) {
    const text = texts[option];
    if (text === undefined || option in stated || (option === 'verify-port' && !canVerify)) continue;
    // What the preset says of its own reload does not hold for one that the pod states.
    const isAboutReload =
      option === 'reload-container' || (option === 'on-trust-change' && values[option] === 'reload');
    if (isAboutReload && 'reload' in stated) continue;
    preset.options[option] = text;
    Object.assign(options, { [option]: values[option] });
  }
  return { options, preset, imageUser: values['run-as-user'] };
}
