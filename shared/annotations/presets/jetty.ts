import type { Preset } from './preset.ts';

/**
 * The module ssl-reload rereads both stores when the keystore changes. Some releases resolve a link once, and would
 * then watch a folder that is gone.
 */
export const jetty: Preset = {
  options: { format: 'pem,pkcs12', layout: 'files', 'verify-port': '8443', 'on-trust-change': 'watched' },
};
