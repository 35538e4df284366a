import type { Preset } from './preset.ts';

/** For a server that reads its certificate and client CAs in GetConfigForClient, as examples/go does. */
export const go: Preset = {
  options: { 'verify-port': '8443', 'on-trust-change': 'watched' },
};
