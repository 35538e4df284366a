import { InvalidValue } from '../../shared/values/errors.ts';
import { describeIssue } from '../../shared/values/schema-issue.ts';
import { own } from '../cache/objects.ts';
import { activeDirectory } from './active-directory/active-directory.ts';
import { certManager } from './external/cert-manager.ts';
import { kubernetesCSR } from './external/kubernetes-csr.ts';
import { importedCA } from './imported-ca.ts';
import { kerberos } from './kerberos/kerberos.ts';
import { managedCA } from './managed-ca.ts';
import { pkcs11 } from './pkcs11/pkcs11.ts';
import { secret } from './secret/secret.ts';
import type { SourceDescription, SourceKind } from './source.ts';

export const SOURCES: Record<string, SourceKind> = {
  managedCA,
  importedCA,
  pkcs11,
  kubernetesCSR,
  certManager,
  secret,
  kerberos,
  activeDirectory,
};

export interface ChosenSource {
  name: string;
  kind: SourceKind;
  settings: unknown;
}

/** Reads `spec.source`. Throws InvalidValue. */
export function parseSource(spec: Record<string, unknown>): ChosenSource {
  const [name = '', ...more] = Object.keys(spec);
  const kind = more.length === 0 && own(SOURCES, name);
  if (!kind) throw new InvalidValue(`spec.source: expected exactly one of ${Object.keys(SOURCES).join(', ')}`);
  const result = kind.settings.safeParse(spec[name]);
  if (!result.success) throw new InvalidValue(describeIssue(result.error, 'spec', 'source', name));
  return { name, kind, settings: result.data };
}

/** Undefined for a source that this release does not know. */
export function describeSource(name: string | undefined): SourceDescription | undefined {
  return own(SOURCES, name ?? '')?.description;
}
