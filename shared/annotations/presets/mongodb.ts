import type { Preset } from './preset.ts';

/**
 * rotateCertificates rereads certificate, key and CAs. It logs in as the image's root user if there is one, and
 * otherwise, where the server asks for a login, as the member that the pod's certificate names. Images before 5.0 have
 * only the shell `mongo`.
 */
export const mongodb: Preset = {
  options: {
    reload: `exec:user=\${MONGO_INITDB_ROOT_USERNAME:-$(cat "\${MONGO_INITDB_ROOT_USERNAME_FILE:-/dev/null}")}; \
password=\${MONGO_INITDB_ROOT_PASSWORD:-$(cat "\${MONGO_INITDB_ROOT_PASSWORD_FILE:-/dev/null}")}; \
[ -z "$user" ] || set -- --authenticationDatabase=admin --username="$user" --password="$password"; \
"$(command -v mongosh || echo mongo)" --quiet --norc --host 127.0.0.1 --port "\${PODTLS_VERIFY_PORT:-27017}" "$@" \
--tls --tlsAllowInvalidCertificates --tlsCAFile "$PODTLS_CA" --tlsCertificateKeyFile "$PODTLS_COMBINED" --eval '\
function rotate() { const answer = db.adminCommand({ rotateCertificates: 1 }); if (!answer.ok) throw Object.assign(new Error(answer.errmsg), { code: answer.code }); } \
try { rotate(); } catch (error) { if (error.code !== 13) throw error; db.getSiblingDB("$external").auth({ mechanism: "MONGODB-X509" }); rotate(); }'`,
    'verify-port': '27017',
    'on-trust-change': 'reload',
  },
};
