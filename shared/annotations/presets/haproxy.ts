import type { Preset } from './preset.ts';

/** The image starts HAProxy in master-worker mode, where SIGUSR2 starts new workers and lets the old ones finish. */
export const haproxy: Preset = {
  options: { reload: 'signal:USR2:haproxy', 'verify-port': '8443', 'on-trust-change': 'reload' },
  user: 99,
};
