import type { Preset } from './preset.ts';

/** FLUSH SSL rereads certificate, key and CAs. It logs in as root, with the password that the image was given. */
export const mariadb: Preset = {
  options: {
    reload: `exec:file=\${MARIADB_ROOT_PASSWORD_FILE:-$MYSQL_ROOT_PASSWORD_FILE}; \
export MYSQL_PWD="\${MARIADB_ROOT_PASSWORD:-\${MYSQL_ROOT_PASSWORD:-$(cat "\${file:-/dev/null}")}}"; \
mariadb -h 127.0.0.1 -P "\${PODTLS_VERIFY_PORT:-3306}" -u root --ssl --skip-ssl-verify-server-cert -e 'FLUSH LOCAL SSL'`,
    'verify-port': '3306/mysql',
    'on-trust-change': 'reload',
  },
};
