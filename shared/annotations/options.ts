/** The annotation schema. The parser, its messages and the test of the reference page all come from these tables. */

import { DEFAULT_CLASS, LIMITS } from '../contract/names.ts';
import type { ConnectRoute, ProxyClient, ProxyRoute } from '../contract/proxy.ts';
import {
  type FileName,
  FORMATS,
  type Format,
  LAYOUTS,
  ON_TRUST_CHANGE,
  type OnTrustChange,
  type Reload,
  type VerifyPort,
} from '../contract/sidecar-config.ts';
import { SYSTEM_FILES } from '../contract/system-trust.ts';
import { InvalidValue, quote } from '../values/errors.ts';
import { KEY_TYPES, type KeyType } from '../x509/keys.ts';
import { USAGES, type Usage } from '../x509/profile.ts';
import { connectRoutes, proxyClients, proxyMaxConnections, proxyRoutes } from './proxy.ts';
import { methodOf, RELOAD_METHODS, reload } from './reload.ts';
import * as read from './values.ts';

/** An option that is not optional here has a default in its declaration. */
export interface CredentialOptions {
  app?: string;
  class: string;
  names: string[];
  lifetime?: number;
  usages?: Usage[];
  'key-type': KeyType;
  format: Format[];
  layout?: (typeof LAYOUTS)[number];
  'trust-only'?: boolean;
  'system-trust'?: boolean;
  'pkcs12-password-secret'?: { name: string; key: string };
  'pkcs12-alias'?: string;
  'mount-path'?: string;
  containers?: string[];
  'file-names'?: Partial<Record<FileName, string>>;
  'key-mode'?: number;
  /** Undefined for `none`. */
  reload: Reload | undefined;
  'reload-container'?: string;
  'verify-port'?: VerifyPort[];
  'verify-grace'?: number;
  'on-trust-change'?: OnTrustChange;
  proxy?: ProxyRoute[];
  'proxy-clients'?: ProxyClient[];
  connect?: ConnectRoute[];
  'proxy-max-connections': number;
  'kerberos-services'?: string[];
  hosts?: string;
}

export interface PodOptions {
  inject?: boolean;
  mode?: 'sidecar' | 'once';
  'run-as-user'?: number;
  'metrics-port'?: number | 'off';
  'cpu-request'?: string;
  'cpu-limit'?: string;
  'memory-request'?: string;
  'memory-limit'?: string;
}

export type CredentialOption = keyof CredentialOptions;
/** What the annotations and the preset say, before the defaults. */
export type StatedOptions = Partial<CredentialOptions>;
export type Conflict = [other: CredentialOption, reason: string];

/** All that podtls knows about one annotation. */
export interface Declaration<Value = unknown> {
  /** Gets trimmed text, and throws InvalidValue with what is allowed. Undefined stands for `none`. */
  read(text: string): Value | undefined;
  /** Whether `read` gets this text exactly as it was typed. */
  isVerbatim?(text: string): boolean;
  default?: Value;
  /** Why this value does not go with the credential's other options. */
  conflict?(value: Value, stated: StatedOptions): Conflict | false | undefined;
  /** Whether this value needs a process in the pod after the app has started, which `mode: once` lacks. */
  needsSidecar?(value: Value): boolean;
  /** The values that need no such process, for the message. */
  withoutSidecar?: string;
  /** Set where the option also serves a pod whose proxy is the only reader of the files. */
  servesProxy?: true;
}

type Declarations<Options> = {
  [Name in keyof Required<Options>]: Declaration<NonNullable<Options[Name]>> &
    (Partial<Pick<Options, Name>> extends Pick<Options, Name> ? unknown : { default: Options[Name] });
};

const MAX_VALUE_LENGTH = 16_384;

const always = (): boolean => true;

/** Set as `podtls.io/OPTION` for the default credential, and as `NAME.podtls.io/OPTION` for a further one. */
export const CREDENTIAL_OPTIONS: Declarations<CredentialOptions> = {
  // The names depend on the installation, so the parser reads this one with `presetName`.
  app: { read: String },
  class: { read: read.objectName, default: DEFAULT_CLASS, servesProxy: true },
  hosts: {
    read: read.objectName,
    conflict: (_hosts, stated) => stated['trust-only'] && ['trust-only', 'that credential has no certificate'],
  },
  names: {
    read: read.nameEntries,
    default: ['pod', 'services'],
    conflict: (_names, stated) => withoutOwnCertificate(stated),
    servesProxy: true,
  },
  lifetime: { read: read.lifetime, servesProxy: true },
  usages: { read: read.listOf(read.keyword(USAGES)), servesProxy: true },
  'key-type': { read: read.keyword(KEY_TYPES), default: 'ecdsa-p256', servesProxy: true },
  proxy: {
    read: proxyRoutes,
    conflict: (_routes, stated) =>
      withoutOwnCertificate(stated) ??
      (stated.usages?.includes('server') === false && ['usages', 'a proxy needs the usage server']),
    needsSidecar: always,
    servesProxy: true,
  },
  'proxy-clients': { read: proxyClients, conflict: withoutProxy, servesProxy: true },
  connect: {
    read: connectRoutes,
    // Under `trust-only` the server is verified, and gets no certificate.
    conflict: (_routes, { hosts, usages }) =>
      withoutOwnCertificate({ hosts }) ??
      (usages?.includes('client') === false && ['usages', 'connect needs the usage client']),
    needsSidecar: always,
    servesProxy: true,
  },
  'proxy-max-connections': {
    read: proxyMaxConnections,
    default: 2000,
    conflict: (limit, stated) => !stated.connect && withoutProxy(limit, stated),
    servesProxy: true,
  },
  reload: {
    read: reload,
    default: { kind: 'auto' },
    isVerbatim: RELOAD_METHODS.exec.matches,
    conflict: (setting, stated) => methodOf(setting).evicts === 'always' && withoutOwnCertificate(stated),
    needsSidecar: (setting) => methodOf(setting).tellsApp === true,
    withoutSidecar: 'auto, evict or none',
  },
  'reload-container': {
    read: read.objectName,
    conflict: (_name, stated) =>
      !methodOf(stated.reload).command && ['reload', 'only exec:COMMAND runs in a container'],
  },
  'verify-port': {
    read: read.verifyPorts,
    conflict: (_ports, stated) => withoutOwnCertificate(stated),
    needsSidecar: always,
    withoutSidecar: 'none',
  },
  'verify-grace': {
    read: read.verifyGrace,
    conflict: (_seconds, stated) => (stated.app ? undefined : withoutOwnCertificate(stated)),
    needsSidecar: always,
  },
  'on-trust-change': {
    read: read.keyword(ON_TRUST_CHANGE),
    conflict: (value, stated) =>
      value === 'reload' &&
      !methodOf(stated.reload).tellsApp && [
        'reload',
        'say how the running app is told of new files, or choose watched or evict',
      ],
    needsSidecar: (value) => value !== 'none',
    withoutSidecar: 'none',
  },
  format: {
    read: read.listOf(read.keyword(FORMATS)),
    default: ['pem'],
    conflict: (formats, { hosts }) =>
      hosts !== undefined &&
      formats.includes('pkcs12') && ['hosts', 'certificates for outside machines come as pem only'],
  },
  layout: { read: read.keyword(LAYOUTS) },
  'trust-only': { read: read.boolean, servesProxy: true },
  'system-trust': { read: read.boolean },
  'pkcs12-password-secret': {
    read: read.secretKey,
    conflict: withoutStores,
  },
  'pkcs12-alias': {
    read: read.storeAlias,
    conflict: (alias, stated) => withoutStores(alias, stated) ?? withoutOwnCertificate(stated),
  },
  'mount-path': { read: read.mountPath },
  containers: { read: read.listOf(read.objectName) },
  'file-names': {
    read: read.fileNames,
    conflict: (renames, stated) =>
      stated['system-trust'] &&
      Object.values(renames).some((name) => SYSTEM_FILES.includes(name)) && [
        'system-trust',
        `that needs the names ${SYSTEM_FILES.join(', ')}`,
      ],
  },
  'key-mode': { read: read.keyMode },
  'kerberos-services': { read: read.listOf(read.kerberosService, LIMITS.kerberosServices) },
};

/** Set only as `podtls.io/OPTION`. */
export const POD_OPTIONS: Declarations<PodOptions> = {
  inject: { read: read.boolean },
  mode: { read: read.keyword(['sidecar', 'once'] as const) },
  'run-as-user': { read: read.userId },
  'metrics-port': { read: read.metricsPort, needsSidecar: (port) => port !== 'off' },
  'cpu-request': { read: read.cpu },
  'cpu-limit': { read: read.cpu },
  'memory-request': { read: read.memory },
  'memory-limit': { read: read.memory },
};

/** `subject` names the place of the text, for the message. */
export function readValue<T>(subject: string, text: string, { read, isVerbatim }: Declaration<T>): T | undefined {
  try {
    if (text.length > MAX_VALUE_LENGTH) throw new InvalidValue(`expected at most ${MAX_VALUE_LENGTH} characters`);
    return read(isVerbatim?.(text) ? text : text.trim().replace(/,$/, '').trimEnd());
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    throw new InvalidValue(`${subject} has the value ${quote(text)}: ${error.message}`);
  }
}

/** Each option of `declarations` that has a value in `options`, in the order of the declarations. */
export function declaredValues<Name extends string>(
  declarations: Record<Name, Declaration>,
  options: Partial<Record<Name, unknown>>,
): { option: Name; declaration: Declaration; value: unknown }[] {
  return (Object.keys(declarations) as Name[])
    .filter((option) => options[option] !== undefined)
    .map((option) => ({ option, declaration: declarations[option], value: options[option] }));
}

/** The conflict of an option that is about the pod's own certificate, in a credential that has none. */
export function withoutOwnCertificate(stated: StatedOptions): Conflict | undefined {
  if (stated['trust-only']) return ['trust-only', 'that credential has no certificate'];
  if (!stated.hosts) return undefined;
  return ['hosts', "those certificates are other machines'; declare a further credential for the pod's own"];
}

function withoutProxy(_value: unknown, { proxy }: StatedOptions): Conflict | undefined {
  return proxy ? undefined : ['proxy', 'list the ports to serve, as TLS-PORT:APP-PORT'];
}

function withoutStores(_value: unknown, { format }: StatedOptions): Conflict | undefined {
  return format?.includes('pkcs12') ? undefined : ['format', 'add pkcs12 to the format'];
}
