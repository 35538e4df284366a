import type { Preset } from './preset.ts';

/** The master process is root, and rereads certificates and client CAs on SIGHUP. */
export const nginx: Preset = {
  options: { reload: 'signal:HUP:nginx', 'verify-port': '443', 'on-trust-change': 'reload' },
  user: 0,
};
