import type { Preset } from './preset.ts';

/** TLSCertificateReloadListener rereads both stores at each of its checks, which Tomcat runs every 10 s at most. */
export const tomcat: Preset = {
  options: { format: 'pem,pkcs12', 'verify-port': '8443', 'verify-grace': '90s', 'on-trust-change': 'watched' },
};
