import type { Preset } from './preset.ts';

/**
 * With sslQuorumReloadCertFiles, ZooKeeper watches both stores, but only for a change under their own names. The
 * election port is the one that every member listens on.
 */
export const zookeeper: Preset = {
  options: { format: 'pem,pkcs12', layout: 'files', 'verify-port': '3888', 'on-trust-change': 'watched' },
};
