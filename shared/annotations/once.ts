/** The options that need a process in the pod after the app has started. */
import { InvalidValue } from '../values/errors.ts';
import { annotationKey, type Credential, sourceOf } from './credential.ts';
import type { CredentialOptions, PodOptions } from './options.ts';

const NEEDS_SIDECAR = 'needs the sidecar, and with podtls.io/mode: once there is none';

export function checkOnce(pod: PodOptions, credentials: Credential[]): void {
  if (typeof pod['metrics-port'] === 'number')
    throw new InvalidValue(`annotation podtls.io/metrics-port ${NEEDS_SIDECAR}: remove one of the two`);
  for (const credential of credentials) {
    const [option, instead] = residentOption(credential.options) ?? [];
    if (!option) continue;
    const fix = instead
      ? `set ${annotationKey(credential.name, option)} to ${instead}, or remove the mode`
      : 'remove one of the two';
    throw new InvalidValue(`annotation ${sourceOf(credential, option)} ${NEEDS_SIDECAR}: ${fix}`);
  }
}

/** The option, and the values that it may have. */
function residentOption(options: CredentialOptions): [keyof CredentialOptions, string?] | undefined {
  if (options.proxy) return ['proxy'];
  if (options.reload && options.reload.kind !== 'evict') return ['reload', 'evict or none'];
  if (options['verify-port']) return ['verify-port', 'none'];
  if (options['verify-grace']) return ['verify-grace'];
  if ((options['on-trust-change'] ?? 'none') !== 'none') return ['on-trust-change', 'none'];
  return undefined;
}
