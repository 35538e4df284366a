import type { Preset } from './preset.ts';

/**
 * Setting one TLS file makes Redis reread all of them. Its own certificate is not checked: it names no loopback
 * address, and may have expired. redis-cli takes a password from REDISCLI_AUTH.
 */
export const redis: Preset = {
  options: {
    reload: `exec:[ -z "$REDIS_PASSWORD" ] || export REDISCLI_AUTH="\${REDISCLI_AUTH:-$REDIS_PASSWORD}"; \
redis-cli -e -p "\${PODTLS_VERIFY_PORT:-6379}" --tls --insecure --cert "$PODTLS_COMBINED" --key "$PODTLS_COMBINED" config set tls-cert-file "$PODTLS_CERT"`,
    'verify-port': '6379',
    'on-trust-change': 'reload',
  },
};
