/** The variables through which stock clients find the files of `podtls.io/system-trust`. */
import type { V1EnvFromSource, V1EnvVar } from '@kubernetes/client-node';
import { annotationKey, type Credential } from '../../shared/annotations/credential.ts';
import { SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE, SYSTEM_WGETRC } from '../../shared/contract/system-trust.ts';
import { InvalidValue } from '../../shared/values/errors.ts';
import type { Survey } from '../reinjection/earlier-injection.ts';
import type { Placement } from '../reinjection/sidecar-placement.ts';
import type { Operation } from './patch.ts';

/** OpenSSL, Python and Go read the first. The others are for curl, Python's requests, Node, git, gRPC's C core and wget. */
const FILE_VARIABLES = new Map([
  ['SSL_CERT_FILE', SYSTEM_BUNDLE],
  ['CURL_CA_BUNDLE', SYSTEM_BUNDLE],
  ['REQUESTS_CA_BUNDLE', SYSTEM_BUNDLE],
  ['NODE_EXTRA_CA_CERTS', SYSTEM_BUNDLE],
  ['GIT_SSL_CAINFO', SYSTEM_BUNDLE],
  ['GRPC_DEFAULT_SSL_ROOTS_FILE_PATH', SYSTEM_BUNDLE],
  ['SYSTEM_WGETRC', SYSTEM_WGETRC],
]);
/**
 * Java gives the first the lowest rank, so a truststore that the app names in any other way wins. The second would
 * overrule the first, so it serves only where the pod shows what the first holds.
 */
const JAVA_VARIABLES = ['JAVA_TOOL_OPTIONS', 'JDK_JAVA_OPTIONS'];
/** We pass no password: Java needs none to read certificates, and ours would be wrong for a store that the app names. */
const JAVA_FLAG = '-Djavax.net.ssl.trustStore=';

export function patchSystemTrust(credentials: Credential[], found: Survey, placement: Placement): Operation[] {
  const asking = credentials.filter(({ options }) => options['system-trust']);
  // The annotations of an earlier injection may have put the files elsewhere, or given them to other containers.
  const mayHaveMoved = found.wasInjected && !placement.isKept;
  if (asking.length === 0 && !mayHaveMoved) return [];
  return found.others.flatMap(({ container: { name, env, envFrom }, pointer, startOrder }): Operation[] => {
    const [credential, second] = asking.filter(({ options }) => options.containers?.includes(name) ?? true);
    if (second) {
      throw new InvalidValue(
        `container ${name} gets two credentials with system-trust, and clients read one file: remove ${annotationKey(second.name, 'system-trust')}, and add its roots to the other class's spec.additionalTrust`,
      );
    }
    const ours = new Set(mayHaveMoved ? env?.filter(looksLikeOurs).map((each) => each.name) : []);
    const isOutdated = (each: V1EnvVar): boolean => ours.has(each.name) && (looksLikeOurs(each) || isOverride(each));
    const outdated = (env ?? []).flatMap((each, index) => (isOutdated(each) ? index : []));
    const theirs = (env ?? []).filter((each) => !isOutdated(each));
    // A container that starts before the sidecar would find no file, and so trust nothing.
    const missing = credential && startOrder > placement.startsAfter ? missingFrom(theirs, credential.mountPath) : [];
    const wanted = missing.flatMap((variable) => [variable, ...overridesOf(variable.name, envFrom)]);
    if (!env) return wanted.length > 0 ? [{ op: 'add', path: `${pointer}/env`, value: wanted }] : [];
    return [
      ...outdated.reverse().map((index): Operation => ({ op: 'remove', path: `${pointer}/env/${index}` })),
      // First, so that the user's own variables can refer to them.
      ...wanted.map((value, index): Operation => ({ op: 'add', path: `${pointer}/env/${index}`, value })),
    ];
  });
}

function missingFrom(theirs: V1EnvVar[], mountPath: string): V1EnvVar[] {
  const isFree = (name: string): boolean => !theirs.some((each) => each.name === name);
  // The kubelet expands $(NAME), and turns $$ into $.
  const folder = mountPath.replaceAll('$', '$$$$');
  const files = [...FILE_VARIABLES].flatMap(([name, file]) =>
    isFree(name) ? { name, value: `${folder}/${file}` } : [],
  );
  const mayChooseStore = theirs.some(
    ({ name, value, valueFrom }) =>
      JAVA_VARIABLES.includes(name) && (valueFrom || value?.includes(JAVA_FLAG) || refersToOthers(value)),
  );
  const java = mayChooseStore ? undefined : JAVA_VARIABLES.find(isFree);
  return java ? [...files, { name: java, value: JAVA_FLAG + quotedForJava(`${folder}/${SYSTEM_TRUSTSTORE}`) }] : files;
}

/** The kubelet may fill in a truststore. The reference to our own variable is how release 0.2.0 had Java 8 served. */
function refersToOthers(value = ''): boolean {
  return /\$\((?!JDK_JAVA_OPTIONS\))/.test(value);
}

/**
 * `env` wins over `envFrom`, into which we cannot see. So each source gets a later entry of the same name, which the
 * kubelet skips unless the source has that key.
 */
function overridesOf(name: string, envFrom: V1EnvFromSource[] = []): V1EnvVar[] {
  return envFrom.flatMap(({ prefix = '', configMapRef, secretRef }) => {
    const ref = { name: (configMapRef ?? secretRef)?.name, key: name.slice(prefix.length), optional: true };
    if (!name.startsWith(prefix) || !ref.key) return [];
    return { name, valueFrom: configMapRef ? { configMapKeyRef: ref } : { secretKeyRef: ref } };
  });
}

function isOverride({ valueFrom }: V1EnvVar): boolean {
  return (valueFrom?.configMapKeyRef ?? valueFrom?.secretKeyRef)?.optional === true;
}

/** Java splits at spaces, joins quoted parts, and knows no backslash. */
function quotedForJava(path: string): string {
  return path.replace(/[\s'"]/g, (character) => (character === '"' ? `'"'` : `"${character}"`));
}

function looksLikeOurs({ name, value = '' }: V1EnvVar): boolean {
  if (FILE_VARIABLES.has(name)) return value.endsWith(`/${FILE_VARIABLES.get(name)}`);
  return JAVA_VARIABLES.includes(name) && value.startsWith(JAVA_FLAG) && value.endsWith(`/${SYSTEM_TRUSTSTORE}`);
}
