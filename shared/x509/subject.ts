/** Distinguished names, written and read. */
import { hash } from 'node:crypto';
import { childrenOf, type Der, ia5, oid, oidOf, sequence, set, textOf, utf8 } from './der.ts';

const ATTRIBUTE_OIDS = { DC: '0.9.2342.19200300.100.1.25', O: '2.5.4.10', OU: '2.5.4.11', CN: '2.5.4.3' } as const;
const ENCODED = new Map(Object.entries(ATTRIBUTE_OIDS).map(([type, id]) => [type, oid(id)]));
const TYPES = new Map<string, string>(Object.entries(ATTRIBUTE_OIDS).map(([type, id]) => [id, type]));

/** X.509's upper bound for CN, O and OU, in characters. */
export const MAX_ATTRIBUTE_LENGTH = 64;

export interface Attribute {
  /** DC, O, OU or CN. One of another type is read as its identifier. */
  type: string;
  value: string;
}

export interface SubjectName {
  /** What stands before the common name, the most general first. */
  attributes?: Attribute[];
  commonName: string;
}

export function attributesOf({ attributes = [], commonName }: SubjectName): Attribute[] {
  return [...attributes, { type: 'CN', value: commonName }];
}

export function distinguishedName(name: SubjectName): Der {
  return sequence(
    ...attributesOf(name).map(({ type, value }) =>
      set(sequence(ENCODED.get(type) ?? oid(type), type === 'DC' ? ia5(value) : utf8(value))),
    ),
  );
}

/** Each relative name's attributes. */
export function readDistinguishedName(name: Der | undefined): Attribute[][] {
  return childrenOf(name).map((part) =>
    childrenOf(part)
      .map(childrenOf)
      .map(([type, value]) => ({ type: TYPES.get(oidOf(type)) ?? oidOf(type), value: textOf(value) })),
  );
}

export function sameAttributes(a: readonly Attribute[], b: readonly Attribute[]): boolean {
  return a.length === b.length && a.every(({ type, value }, at) => type === b[at]?.type && value === b[at]?.value);
}

/** For messages. */
export function formatAttributes(attributes: readonly Attribute[]): string {
  return attributes.map(({ type, value }) => `${type}=${value}`).join(', ');
}

/** Shortens a long value by its hash. Only shortened values hold a "~", so one cannot collide with a full one. */
export function fitAttribute(value: string): string {
  if (value.length <= MAX_ATTRIBUTE_LENGTH) return value;
  const characters = [...value];
  if (characters.length <= MAX_ATTRIBUTE_LENGTH) return value;
  const suffix = `~${hash('sha256', value).slice(0, 32)}`;
  return characters.slice(0, MAX_ATTRIBUTE_LENGTH - suffix.length).join('') + suffix;
}
