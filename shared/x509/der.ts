/** Typed building blocks over forge's ASN.1, which keeps bytes in Latin-1 strings. */
import type { asn1 as forge } from 'node-forge';
import asn1 from 'node-forge/lib/asn1.js';

export type Der = forge.Asn1;

const { Class, Type } = asn1;

export const sequence = (...items: Der[]): Der => asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items);
export const set = (...items: Der[]): Der => asn1.create(Class.UNIVERSAL, Type.SET, true, items);
export const oid = (dotted: string): Der => primitive(Type.OID, asn1.oidToDer(dotted).getBytes());
export const integer = (value: number): Der => primitive(Type.INTEGER, asn1.integerToDer(value).getBytes());
/** `bytes` must already be minimal two's complement. */
export const bigInteger = (bytes: Buffer): Der => primitive(Type.INTEGER, bytes.toString('latin1'));
export const octets = (bytes: Buffer): Der => primitive(Type.OCTETSTRING, bytes.toString('latin1'));
export const utf8 = (text: string): Der => primitive(Type.UTF8, Buffer.from(text).toString('latin1'));
export const bmp = (text: string): Der => primitive(Type.BMPSTRING, text);
export const bits = (bytes: Buffer, unused = 0): Der =>
  primitive(Type.BITSTRING, String.fromCharCode(unused) + bytes.toString('latin1'));
export const TRUE: Der = primitive(Type.BOOLEAN, '\xff');
export const NULL: Der = primitive(Type.NULL, '');

/** `[tag]` around other values. */
export const explicit = (tag: number, ...items: Der[]): Der => asn1.create(Class.CONTEXT_SPECIFIC, tag, true, items);
/** `[tag]` in place of a primitive value's own tag. */
export const implicit = (tag: number, bytes: Buffer): Der =>
  asn1.create(Class.CONTEXT_SPECIFIC, tag, false, bytes.toString('latin1'));

/** RFC 5280 wants UTCTime through 2049 and GeneralizedTime after. */
export function time(ms: number): Der {
  const date = new Date(ms);
  return date.getUTCFullYear() < 2050
    ? primitive(Type.UTCTIME, asn1.dateToUtcTime(date))
    : primitive(Type.GENERALIZEDTIME, asn1.dateToGeneralizedTime(date));
}

export function encode(value: Der): Buffer {
  return Buffer.from(asn1.toDer(value).getBytes(), 'latin1');
}

export function decode(bytes: Buffer): Der {
  return asn1.fromDer(bytes.toString('latin1'), { decodeBitStrings: false });
}

// The readers take `undefined` and throw, so that a parser can destructure and let a missing part fail.

export function childrenOf(value: Der | undefined): Der[] {
  if (!Array.isArray(value?.value)) throw new Error('expected a constructed ASN.1 value');
  return value.value;
}

export function bytesOf(value: Der | undefined): Buffer {
  if (typeof value?.value !== 'string') throw new Error('expected a primitive ASN.1 value');
  return Buffer.from(value.value, 'latin1');
}

export function bitsOf(value: Der | undefined): Buffer {
  return bytesOf(value).subarray(1);
}

export function oidOf(value: Der | undefined): string {
  if (value?.type !== Type.OID || typeof value.value !== 'string') throw new Error('expected an ASN.1 identifier');
  return asn1.derToOid(value.value);
}

/** The number of a `[tag]`, or undefined for any other value. */
export function tagOf(value: Der): number | undefined {
  return value.tagClass === Class.CONTEXT_SPECIFIC ? value.type : undefined;
}

function primitive(type: forge.Type, bytes: string): Der {
  return asn1.create(Class.UNIVERSAL, type, false, bytes);
}
