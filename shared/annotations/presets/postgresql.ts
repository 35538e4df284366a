import type { Preset } from './preset.ts';

/** PostgreSQL insists on a key that only its own user can read. That user is 999 in the Debian image, and 70 in Alpine's. */
export const postgresql: Preset = {
  options: { reload: 'signal:HUP:postgres', 'verify-port': '5432/postgres', 'on-trust-change': 'reload' },
  user: 999,
};
