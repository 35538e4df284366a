/** The options that a preset may set. */
export const PRESET_OPTIONS = ['format', 'layout', 'reload', 'verify-port', 'verify-grace', 'on-trust-change'] as const;
export type PresetOption = (typeof PRESET_OPTIONS)[number];

/** One value of `podtls.io/app`: what suits the program's stock image. */
export interface Preset {
  /** Each as the text of its annotation. */
  options: Partial<Record<PresetOption, string>>;
  /** The user ID of the process that gets the signal, for a pod that states none. */
  user?: number;
}
