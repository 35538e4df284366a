/** The annotation schema. The parser, its messages and the test of the reference page all come from these tables. */

import { LIMITS } from '../contract/names.ts';
import { FORMATS, LAYOUTS, ON_TRUST_CHANGE } from '../contract/sidecar-config.ts';
import { InvalidValue } from '../values/errors.ts';
import { KEY_TYPES } from '../x509/keys.ts';
import { USAGES } from '../x509/profile.ts';
import { formatNameEntry, NAME_ENTRY_FORMS, parseNameEntries } from './name-entry.ts';
import { type App, PRESETS } from './presets/table.ts';
import { proxyClients, proxyMaxConnections, proxyRoutes } from './proxy.ts';
import { reload } from './reload.ts';
import * as read from './values.ts';

/** Set as `podtls.io/OPTION` for the default credential, and as `NAME.podtls.io/OPTION` for a further one. */
export const CREDENTIAL_OPTIONS = {
  app: read.keyword(Object.keys(PRESETS) as App[]),
  class: read.objectName,
  names,
  lifetime: read.lifetime,
  usages: read.listOf(read.keyword(USAGES)),
  'key-type': read.keyword(KEY_TYPES),
  format: read.listOf(read.keyword(FORMATS)),
  layout: read.keyword(LAYOUTS),
  'trust-only': read.boolean,
  'system-trust': read.boolean,
  'pkcs12-password-secret': read.secretKey,
  'mount-path': read.mountPath,
  containers: read.listOf(read.objectName),
  'file-names': read.fileNames,
  'key-mode': read.keyMode,
  reload,
  'reload-container': read.objectName,
  'verify-port': read.verifyPorts,
  'verify-grace': read.verifyGrace,
  'on-trust-change': read.keyword(ON_TRUST_CHANGE),
  proxy: proxyRoutes,
  'proxy-clients': proxyClients,
  'proxy-max-connections': proxyMaxConnections,
  'kerberos-services': read.listOf(read.kerberosService, LIMITS.kerberosServices),
  hosts: read.objectName,
};

/** Set only as `podtls.io/OPTION`. */
export const POD_OPTIONS = {
  inject: read.boolean,
  mode: read.keyword(['sidecar', 'once'] as const),
  'run-as-user': read.userId,
  'metrics-port': read.metricsPort,
  'cpu-request': read.cpu,
  'cpu-limit': read.cpu,
  'memory-request': read.memory,
  'memory-limit': read.memory,
};

type Values<Table extends Record<string, (text: string) => unknown>> = {
  [Option in keyof Table]?: ReturnType<Table[Option]>;
};

export type CredentialOptions = Values<typeof CREDENTIAL_OPTIONS>;
export type PodOptions = Values<typeof POD_OPTIONS>;

function names(text: string): string[] {
  const entries = parseNameEntries(text);
  if (entries.length === 0) throw new InvalidValue(`expected a list of ${NAME_ENTRY_FORMS.join(', ')}`);
  return entries.map(formatNameEntry);
}
