import {
  DEFAULT_CREDENTIAL,
  INJECT_ANNOTATION,
  LIMITS,
  RECORD_ANNOTATION,
  RENEW_ANNOTATION,
} from '../contract/names.ts';
import { isDnsLabel } from '../values/dns.ts';
import { InvalidValue } from '../values/errors.ts';
import { nearest } from '../values/nearest.ts';
import { annotationKey, type Credential, describeCredential, sourceOf } from './credential.ts';
import {
  CREDENTIAL_OPTIONS,
  type Declaration,
  declaredValues,
  POD_OPTIONS,
  type PodOptions,
  readValue,
} from './options.ts';
import { presetName } from './preset.ts';
import { BUILT_IN_PRESETS, type Presets } from './presets.ts';

export interface PodRequest {
  options: PodOptions;
  /** The default credential first, then the others by name. */
  credentials: Credential[];
}

type Declarations = Record<string, Declaration>;

const OUR_KEY = /^(?:(.*)\.)?podtls\.io\/(.*)$/i;
const ALL_OPTIONS: Declarations = { ...CREDENTIAL_OPTIONS, ...POD_OPTIONS };
/** A credential's name is part of a volume's, which has 63 characters at most. */
const MAX_NAME_LENGTH = 40;

/** What a pod asks for, or undefined if it has not opted in. Throws InvalidValue, naming the annotation. */
export function parseAnnotations(
  annotations: Record<string, string> = {},
  ownPresets: Presets = {},
): PodRequest | undefined {
  if (!optsIn(annotations)) return undefined;

  const defaults: Record<string, unknown> = {};
  const further = new Map<string, Record<string, unknown>>();
  for (const [key, text] of Object.entries(annotations)) {
    const [, name, option] = OUR_KEY.exec(key) ?? [];
    // These two are set on a running pod, and a copy of that pod still has them.
    if (option === undefined || key === RECORD_ANNOTATION || key === RENEW_ANNOTATION) continue;
    const declaration = declarationOf(key, name, option);
    const value = readValue(`annotation ${key}`, text, option === 'app' ? presetName(ownPresets) : declaration);
    if (name === undefined) defaults[option] = value;
    else further.set(name, { ...further.get(name), [option]: value });
  }
  if (further.size >= LIMITS.credentialsPerPod) {
    throw new InvalidValue(
      `the annotations declare ${further.size + 1} credentials with the default one; at most ${LIMITS.credentialsPerPod} are allowed`,
    );
  }
  const others = [...further.keys()]
    .sort()
    .map((name) => describeCredential(name, further.get(name) ?? {}, ownPresets));
  const credentials = [describeCredential(DEFAULT_CREDENTIAL, defaults, ownPresets), ...others];
  if (defaults.mode === 'once') checkOnce(defaults, credentials);
  return { options: defaults, credentials };
}

/** Throws InvalidValue for a value that is neither true nor false. */
export function optsIn(annotations: Record<string, string> = {}): boolean {
  const inject = annotations[INJECT_ANNOTATION];
  return inject !== undefined && readValue(`annotation ${INJECT_ANNOTATION}`, inject, POD_OPTIONS.inject) === true;
}

/** Whether a credential names a preset that is not built in. */
export function namesOwnPreset(annotations: Record<string, string> = {}): boolean {
  return Object.entries(annotations).some(
    ([key, text]) => OUR_KEY.exec(key)?.[2] === 'app' && !Object.hasOwn(BUILT_IN_PRESETS, text.trim().toLowerCase()),
  );
}

function declarationOf(key: string, name: string | undefined, option: string): Declaration {
  if (name !== undefined && (!isDnsLabel(name) || name.length > MAX_NAME_LENGTH || name === DEFAULT_CREDENTIAL)) {
    throw new InvalidValue(
      `annotation ${key}: a credential's name has up to ${MAX_NAME_LENGTH} lower-case letters, digits and "-", and is not "${DEFAULT_CREDENTIAL}"`,
    );
  }
  const known: Declarations = name === undefined ? ALL_OPTIONS : CREDENTIAL_OPTIONS;
  const declaration = Object.hasOwn(known, option) && key === key.toLowerCase() ? known[option] : undefined;
  if (declaration) return declaration;
  const meant = nearest(option, Object.keys(ALL_OPTIONS)) ?? '';
  const prefix = name !== undefined && meant in CREDENTIAL_OPTIONS ? `${name}.` : '';
  throw new InvalidValue(`annotation ${key} is unknown; the nearest known one is ${prefix}podtls.io/${meant}`);
}

/** Throws InvalidValue for an option that needs a process in the pod after the app has started. */
function checkOnce(pod: PodOptions, credentials: Credential[]): void {
  const refuse = (source: string, key: string, { withoutSidecar }: Declaration): never => {
    const fix = withoutSidecar ? `set ${key} to ${withoutSidecar}, or remove the mode` : 'remove one of the two';
    throw new InvalidValue(
      `annotation ${source} needs the sidecar, and with podtls.io/mode: once there is none: ${fix}`,
    );
  };
  for (const { option, declaration, value } of declaredValues(POD_OPTIONS, pod)) {
    if (declaration.needsSidecar?.(value)) refuse(`podtls.io/${option}`, `podtls.io/${option}`, declaration);
  }
  for (const credential of credentials) {
    for (const { option, declaration, value } of declaredValues(CREDENTIAL_OPTIONS, credential.stated)) {
      if (declaration.needsSidecar?.(value))
        refuse(sourceOf(credential, option), annotationKey(credential.name, option), declaration);
    }
  }
}
