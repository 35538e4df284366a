/** One credential's options, checked against each other and completed with the defaults. */

import { DEFAULT_CLASS, DEFAULT_CREDENTIAL } from '../contract/names.ts';
import type { CredentialRequest } from '../contract/protocol.ts';
import type { AppliedPreset, OnTrustChange } from '../contract/sidecar-config.ts';
import { SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE } from '../contract/system-trust.ts';
import { InvalidValue } from '../values/errors.ts';
import type { CredentialOptions } from './options.ts';
import { applyPreset } from './preset.ts';

export interface Credential {
  name: string;
  /** Those that are stated, and those of the preset. */
  options: CredentialOptions;
  preset?: AppliedPreset;
  mountPath: string;
  onTrustChange: OnTrustChange;
  request: CredentialRequest;
}

type Option = keyof CredentialOptions;

const DEFAULT_NAMES = ['pod', 'services'];

export function defaultMountPath(credential: string): string {
  return credential === DEFAULT_CREDENTIAL ? '/var/run/podtls' : `/var/run/podtls-${credential}`;
}

export function annotationKey(credential: string, option: Option): string {
  return `${credential === DEFAULT_CREDENTIAL ? '' : `${credential}.`}podtls.io/${option}`;
}

/** For a message about an option that the pod may have from its preset. */
export function sourceOf({ name, preset }: Pick<Credential, 'name' | 'preset'>, option: Option): string {
  const key = annotationKey(name, option);
  return preset && option in preset.options ? `${key}, which ${annotationKey(name, 'app')}: ${preset.app} sets,` : key;
}

export function describeCredential(name: string, stated: CredentialOptions): Credential {
  const { options, preset } = applyPreset(stated);
  const conflict = findConflict(options);
  if (conflict) {
    const [option, other, reason] = conflict;
    throw new InvalidValue(
      `annotation ${sourceOf({ name, preset }, option)} does not go with ${annotationKey(name, other)}: ${reason}`,
    );
  }
  return {
    name,
    options,
    preset,
    mountPath: options['mount-path'] ?? defaultMountPath(name),
    onTrustChange: options['on-trust-change'] ?? (reloadsInPlace(options) ? 'reload' : 'none'),
    request: {
      credential: name,
      class: options.class ?? DEFAULT_CLASS,
      names: options['trust-only'] || options.hosts ? [] : (options.names ?? DEFAULT_NAMES),
      lifetimeSeconds: options.lifetime,
      usages: options.usages,
      trustOnly: options['trust-only'] || undefined,
      kerberosServices: options['kerberos-services'],
      hosts: options.hosts,
      evict: options.reload?.kind === 'evict' || undefined,
      proxy: options.proxy && true,
      proxyClients: options['proxy-clients'] && true,
    },
  };
}

function reloadsInPlace({ reload }: CredentialOptions): boolean {
  return reload !== undefined && reload.kind !== 'evict';
}

function findConflict(options: CredentialOptions): [Option, Option, string] | undefined {
  const pkcs12 = options.format?.includes('pkcs12');
  const aboutOwnCertificate: Option | undefined =
    (options.names && 'names') ??
    (options.proxy && 'proxy') ??
    (options['verify-port'] && 'verify-port') ??
    (options.reload?.kind === 'evict' ? 'reload' : undefined);
  if (options['trust-only']) {
    const option = options.hosts ? 'hosts' : aboutOwnCertificate;
    if (option) return [option, 'trust-only', 'that credential has no certificate'];
  }
  if (options.hosts && aboutOwnCertificate) {
    return [
      aboutOwnCertificate,
      'hosts',
      "those certificates are other machines'; declare a further credential for the pod's own",
    ];
  }
  if (options['on-trust-change'] === 'reload' && !reloadsInPlace(options))
    return ['on-trust-change', 'reload', 'say how the running app is told of new files, or choose watched or evict'];
  if (options['reload-container'] && options.reload?.kind !== 'exec')
    return ['reload-container', 'reload', 'only exec:COMMAND runs in a container'];
  if (options['verify-grace'] && !options['verify-port'] && !options.app)
    return ['verify-grace', 'verify-port', 'name the ports to check'];
  const ofProxy = (['proxy-clients', 'proxy-max-connections'] as const).find((option) => options[option]);
  if (ofProxy && !options.proxy) return [ofProxy, 'proxy', 'list the ports to serve, as TLS-PORT:APP-PORT'];
  if (options.proxy && options.usages?.includes('server') === false)
    return ['proxy', 'usages', 'a proxy needs the usage server'];
  const names = Object.values(options['file-names'] ?? {});
  if (options['system-trust'] && [SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE].some((name) => names.includes(name)))
    return ['file-names', 'system-trust', `that needs the names ${SYSTEM_BUNDLE} and ${SYSTEM_TRUSTSTORE}`];
  if (options.hosts && pkcs12) return ['format', 'hosts', 'certificates for outside machines come as pem only'];
  if (options['pkcs12-password-secret'] && !pkcs12)
    return ['pkcs12-password-secret', 'format', 'add pkcs12 to the format'];
  return undefined;
}
