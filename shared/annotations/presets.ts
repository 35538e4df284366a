/** The built-in values of `podtls.io/app`, in the form that the Helm value `presets` has too. */

/** The options of a credential that a preset may set. The chart's schema has a pattern for each. */
export const PRESET_OPTIONS = [
  'class',
  'names',
  'lifetime',
  'usages',
  'key-type',
  'format',
  'layout',
  'trust-only',
  'system-trust',
  'pkcs12-password-secret',
  'pkcs12-alias',
  'mount-path',
  'containers',
  'file-names',
  'key-mode',
  'reload',
  'reload-container',
  'verify-port',
  'verify-grace',
  'on-trust-change',
  'proxy',
  'proxy-clients',
  'connect',
  'proxy-max-connections',
  'kerberos-services',
] as const;

/** Each option as the text of its annotation. `run-as-user` is the user of the app's image, for a pod that states none. */
export type Preset = Partial<Record<(typeof PRESET_OPTIONS)[number] | 'run-as-user', string>>;
export type Presets = Record<string, Preset>;

/** Shell text for the first of these variables that is set, or else for the content of the file that its `_FILE` twin names. */
function secretFrom(...names: string[]): string {
  const firstOf = (variables: string[], otherwise: string): string =>
    variables.reduceRight((rest, name) => `\${${name}:-${rest}}`, otherwise);
  return firstOf(
    names,
    `$(cat "${firstOf(
      names.map((name) => `${name}_FILE`),
      '/dev/null',
    )}")`,
  );
}

/**
 * FLUSH SSL rereads certificate, key and CAs. It logs in as root, with the password that the image was given. Where root
 * has a random password or only the socket, it uses the account that the image makes for its health check.
 */
const MARIADB_RELOAD = `exec:export MYSQL_PWD="${secretFrom('MARIADB_ROOT_PASSWORD', 'MYSQL_ROOT_PASSWORD')}"; \
flush() { mariadb "$1" -h 127.0.0.1 -P "\${PODTLS_VERIFY_PORT:-3306}" --ssl --skip-ssl-verify-server-cert -e 'FLUSH LOCAL SSL'; }; \
login=/var/lib/mysql/.my-healthcheck.cnf; flush --user=root || { [ -r $login ] && flush --defaults-extra-file=$login; } || \
{ echo "If access is denied: let root log in from 127.0.0.1 with MARIADB_ROOT_PASSWORD or its _FILE, or GRANT RELOAD ON *.* TO healthcheck@'127.0.0.1'"; exit 1; }`;

/**
 * rotateCertificates rereads certificate, key and CAs. It logs in as the root user of the stock image or of Bitnami's,
 * and otherwise, where the server asks for a login, as the member that the pod's certificate names. Images before 5.0
 * have only the shell `mongo`. mongosh has no flag against telemetry, and does not notice that it is in a pod.
 */
const MONGODB_RELOAD = `exec:export MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING=1; \
user="${secretFrom('MONGO_INITDB_ROOT_USERNAME', 'MONGODB_ROOT_USER')}"; \
password="${secretFrom('MONGO_INITDB_ROOT_PASSWORD', 'MONGODB_ROOT_PASSWORD')}"; \
[ -z "$password" ] || set -- --authenticationDatabase=admin --username="\${user:-root}" --password="$password"; \
"$(command -v mongosh || echo mongo)" --quiet --norc --host 127.0.0.1 --port "\${PODTLS_VERIFY_PORT:-27017}" "$@" \
--tls --tlsAllowInvalidCertificates --tlsCAFile "$PODTLS_CA" --tlsCertificateKeyFile "$PODTLS_COMBINED" --eval '\
function rotate() { const answer = db.adminCommand({ rotateCertificates: 1 }); if (!answer.ok) throw Object.assign(new Error(answer.errmsg), { code: answer.code }); } \
try { rotate(); } catch (error) { if (error.code !== 13) throw error; db.getSiblingDB("$external").auth({ mechanism: "MONGODB-X509" }); rotate(); }' || \
{ [ -n "$password" ] || echo "The container has no MONGO_INITDB_ROOT_PASSWORD or MONGODB_ROOT_PASSWORD, nor a _FILE of either"; exit 1; }`;

/**
 * Setting one TLS file makes Redis reread all of them. Its own certificate is not checked: it names no loopback
 * address, and may have expired. redis-cli takes a password from REDISCLI_AUTH.
 */
const REDIS_RELOAD = `exec:password="\${REDISCLI_AUTH:-${secretFrom('REDIS_PASSWORD')}}"; [ -z "$password" ] || export REDISCLI_AUTH="$password"; \
redis-cli -e -p "\${PODTLS_VERIFY_PORT:-6379}" --tls --insecure --cert "$PODTLS_COMBINED" --key "$PODTLS_COMBINED" config set tls-cert-file "$PODTLS_CERT" || \
{ [ -n "$password" ] || echo "The container has no REDISCLI_AUTH, REDIS_PASSWORD or REDIS_PASSWORD_FILE"; exit 1; }`;

/** Each suits its program's stock image. An app gets an entry once its example passes on the real cluster. */
export const BUILT_IN_PRESETS: Presets = {
  // etcd reads its certificate at each handshake, and its CAs only when it starts.
  etcd: { 'verify-port': '2379,2380', 'on-trust-change': 'evict' },
  // For a server that reads its certificate and client CAs in GetConfigForClient, as examples/go does.
  go: { 'verify-port': '8443', 'on-trust-change': 'watched' },
  // The image starts HAProxy in master-worker mode, where SIGUSR2 starts new workers and lets the old ones finish.
  haproxy: { reload: 'signal:USR2:haproxy', 'verify-port': '8443', 'on-trust-change': 'reload', 'run-as-user': '99' },
  // The parent process is root, and rereads all files in a graceful restart. Images built on Debian's package call it apache2.
  httpd: { reload: 'signal:USR1:httpd|apache2', 'verify-port': '443', 'on-trust-change': 'reload', 'run-as-user': '0' },
  // The module ssl-reload rereads both stores when the keystore changes. Some releases resolve a link once, and would
  // then watch a folder that is gone.
  jetty: { format: 'pem,pkcs12', layout: 'files', 'verify-port': '8443', 'on-trust-change': 'watched' },
  mariadb: { reload: MARIADB_RELOAD, 'verify-port': '3306/mysql', 'on-trust-change': 'reload' },
  mongodb: { reload: MONGODB_RELOAD, 'verify-port': '27017', 'on-trust-change': 'reload' },
  // The image starts as root, and Mosquitto becomes user 1883 before it reads its key. SIGHUP rereads no CAs.
  mosquitto: {
    reload: 'signal:HUP:mosquitto',
    'verify-port': '8883',
    'on-trust-change': 'evict',
    'run-as-user': '1883',
  },
  // The image runs as root. SIGHUP rereads the configuration, and with it certificate, key and CAs.
  nats: {
    reload: 'signal:HUP:nats-server',
    'verify-port': '4222/nats',
    'on-trust-change': 'reload',
    'run-as-user': '0',
  },
  // The master process is root, and rereads certificates and client CAs on SIGHUP.
  nginx: { reload: 'signal:HUP:nginx', 'verify-port': '443', 'on-trust-change': 'reload', 'run-as-user': '0' },
  // SIGHUP rereads the files for both sides. There is no official image, and 70 is the user of edoburu/pgbouncer.
  pgbouncer: {
    reload: 'signal:HUP:pgbouncer',
    'verify-port': '6432/postgres',
    'on-trust-change': 'reload',
    'run-as-user': '70',
  },
  // PostgreSQL insists on a key that only its own user can read. That user is 999 in the Debian image, and 70 in Alpine's.
  postgresql: {
    'key-mode': '0400',
    reload: 'signal:HUP:postgres',
    'verify-port': '5432/postgres',
    'on-trust-change': 'reload',
    'run-as-user': '999',
  },
  // Erlang rereads certificate, key and CAs by itself, when it checks its cache of PEM files every two minutes.
  rabbitmq: { 'verify-port': '5671', 'verify-grace': '150s', 'on-trust-change': 'watched' },
  redis: { reload: REDIS_RELOAD, 'verify-port': '6379', 'on-trust-change': 'reload' },
  // TLSCertificateReloadListener rereads both stores at each of its checks, which Tomcat runs every 10 s at most.
  tomcat: { format: 'pem,pkcs12', 'verify-port': '8443', 'verify-grace': '90s', 'on-trust-change': 'watched' },
  // With sslQuorumReloadCertFiles and client.certReload, ZooKeeper watches both stores, but only for a change under their
  // own names. The election port is the one that every member listens on.
  zookeeper: { format: 'pem,pkcs12', layout: 'files', 'verify-port': '3888', 'on-trust-change': 'watched' },
};
