import type { Preset } from './preset.ts';

/** etcd reads its certificate at each handshake, and its CAs only when it starts. */
export const etcd: Preset = {
  options: { 'verify-port': '2379,2380', 'on-trust-change': 'evict' },
};
