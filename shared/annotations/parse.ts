import { DEFAULT_CREDENTIAL, INJECT_ANNOTATION, LIMITS } from '../contract/names.ts';
import { isDnsLabel } from '../values/dns.ts';
import { InvalidValue, quote } from '../values/errors.ts';
import { nearest } from '../values/nearest.ts';
import { type Credential, describeCredential } from './credential.ts';
import { checkOnce } from './once.ts';
import { CREDENTIAL_OPTIONS, POD_OPTIONS, type PodOptions } from './options.ts';
import { isCommand, reload } from './reload.ts';

export interface PodRequest {
  options: PodOptions;
  /** The default credential first, then the others by name. */
  credentials: Credential[];
}

type Readers = Record<string, (text: string) => unknown>;

const OUR_KEY = /^(?:(.*)\.)?podtls\.io\/(.*)$/i;
const ALL_OPTIONS: Readers = { ...CREDENTIAL_OPTIONS, ...POD_OPTIONS };
/** A credential's name is part of a volume's, which has 63 characters at most. */
const MAX_NAME_LENGTH = 40;
const MAX_VALUE_LENGTH = 16_384;

/** What a pod asks for, or undefined if it has not opted in. Throws InvalidValue, naming the annotation. */
export function parseAnnotations(annotations: Record<string, string> = {}): PodRequest | undefined {
  if (!optsIn(annotations)) return undefined;

  const defaults: Record<string, unknown> = {};
  const further = new Map<string, Record<string, unknown>>();
  for (const [key, text] of Object.entries(annotations)) {
    const [, name, option] = OUR_KEY.exec(key) ?? [];
    if (option === undefined) continue;
    const value = readValue(key, text, readerFor(key, name, option));
    if (name === undefined) defaults[option] = value;
    else further.set(name, { ...further.get(name), [option]: value });
  }
  if (further.size >= LIMITS.credentialsPerPod) {
    throw new InvalidValue(
      `the annotations declare ${further.size + 1} credentials with the default one; at most ${LIMITS.credentialsPerPod} are allowed`,
    );
  }
  const others = [...further.keys()].sort().map((name) => describeCredential(name, further.get(name) ?? {}));
  const credentials = [describeCredential(DEFAULT_CREDENTIAL, defaults), ...others];
  if (defaults.mode === 'once') checkOnce(defaults, credentials);
  return { options: defaults, credentials };
}

/** False for an annotation that `parseAnnotations` ignores. */
export function isOurAnnotation(key: string): boolean {
  return OUR_KEY.test(key);
}

/** Throws InvalidValue for a value that is neither true nor false. */
export function optsIn(annotations: Record<string, string> = {}): boolean {
  const inject = annotations[INJECT_ANNOTATION];
  return inject !== undefined && readValue(INJECT_ANNOTATION, inject, POD_OPTIONS.inject);
}

function readerFor(key: string, name: string | undefined, option: string): Readers[string] {
  if (name !== undefined && (!isDnsLabel(name) || name.length > MAX_NAME_LENGTH || name === DEFAULT_CREDENTIAL)) {
    throw new InvalidValue(
      `annotation ${key}: a credential's name has up to ${MAX_NAME_LENGTH} lower-case letters, digits and "-", and is not "${DEFAULT_CREDENTIAL}"`,
    );
  }
  const readers: Readers = name === undefined ? ALL_OPTIONS : CREDENTIAL_OPTIONS;
  const reader = Object.hasOwn(readers, option) && key === key.toLowerCase() ? readers[option] : undefined;
  if (reader) return reader;
  const meant = nearest(option, Object.keys(ALL_OPTIONS)) ?? '';
  const prefix = name !== undefined && meant in CREDENTIAL_OPTIONS ? `${name}.` : '';
  throw new InvalidValue(`annotation ${key} is unknown; the nearest known one is ${prefix}podtls.io/${meant}`);
}

function readValue<T>(key: string, text: string, reader: (text: string) => T): T {
  try {
    if (text.length > MAX_VALUE_LENGTH) throw new InvalidValue(`expected at most ${MAX_VALUE_LENGTH} characters`);
    // A command reaches the shell as it was typed.
    if (reader === reload && isCommand(text)) return reader(text);
    return reader(text.trim().replace(/,$/, '').trimEnd());
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    throw new InvalidValue(`annotation ${key} has the value ${quote(text)}: ${error.message}`);
  }
}
