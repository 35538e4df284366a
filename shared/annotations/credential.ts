/** One credential's options, checked against each other and completed with the defaults. */

import { DEFAULT_CREDENTIAL } from '../contract/names.ts';
import type { CredentialRequest } from '../contract/protocol.ts';
import type { AppliedPreset, OnTrustChange } from '../contract/sidecar-config.ts';
import { InvalidValue } from '../values/errors.ts';
import {
  CREDENTIAL_OPTIONS,
  type CredentialOption,
  type CredentialOptions,
  declaredValues,
  type StatedOptions,
  withoutOwnCertificate,
} from './options.ts';
import { applyPreset } from './preset.ts';
import type { Presets } from './presets.ts';
import { methodOf } from './reload.ts';

export interface Credential {
  name: string;
  /** The options that the annotations or the preset state. */
  stated: StatedOptions;
  /** The same with the defaults. */
  options: CredentialOptions;
  preset?: AppliedPreset;
  /** The user that the preset takes the app's image to have. */
  imageUser?: number;
  mountPath: string;
  onTrustChange: OnTrustChange;
  request: CredentialRequest;
}

const DEFAULTS = Object.fromEntries(
  Object.entries(CREDENTIAL_OPTIONS).flatMap(([option, declaration]) =>
    'default' in declaration ? [[option, declaration.default]] : [],
  ),
) as unknown as CredentialOptions;

export function defaultMountPath(credential: string): string {
  return credential === DEFAULT_CREDENTIAL ? '/var/run/podtls' : `/var/run/podtls-${credential}`;
}

export function annotationKey(credential: string, option: CredentialOption): string {
  return `${credential === DEFAULT_CREDENTIAL ? '' : `${credential}.`}podtls.io/${option}`;
}

/** For a message about an option that the pod may have from its preset. */
export function sourceOf({ name, preset }: Pick<Credential, 'name' | 'preset'>, option: CredentialOption): string {
  const key = annotationKey(name, option);
  return preset && option in preset.options ? `${key}, which ${annotationKey(name, 'app')}: ${preset.app} sets,` : key;
}

export function describeCredential(name: string, annotated: StatedOptions, ownPresets: Presets): Credential {
  const { options: stated, preset, imageUser } = applyPreset(annotated, ownPresets);
  checkConflicts({ name, stated, preset });
  const options = { ...DEFAULTS, ...stated };
  return {
    name,
    stated,
    options,
    preset,
    imageUser,
    mountPath: options['mount-path'] ?? defaultMountPath(name),
    onTrustChange: options['on-trust-change'] ?? (methodOf(options.reload).tellsApp ? 'reload' : 'none'),
    request: {
      credential: name,
      class: options.class,
      names: withoutOwnCertificate(options) ? [] : options.names,
      lifetimeSeconds: options.lifetime,
      usages: options.usages,
      trustOnly: options['trust-only'] || undefined,
      kerberosServices: options['kerberos-services'],
      hosts: options.hosts,
      evict: methodOf(options.reload).evicts === 'always' || undefined,
      proxy: options.proxy && true,
      proxyClients: options['proxy-clients'] && true,
    },
  };
}

function checkConflicts(credential: Pick<Credential, 'name' | 'stated' | 'preset'>): void {
  const { name, stated } = credential;
  for (const { option, declaration, value } of declaredValues(CREDENTIAL_OPTIONS, stated)) {
    const [other, reason] = declaration.conflict?.(value, stated) || [];
    if (!other) continue;
    throw new InvalidValue(
      `annotation ${sourceOf(credential, option)} does not go with ${annotationKey(name, other)}: ${reason}`,
    );
  }
}
