import fc from 'fast-check';
import forge from 'node-forge';
import { expect, test } from 'vitest';
import { bmp, childrenOf, decode, integer, octets, oid, oidOf, sequence, time } from '../../../shared/x509/der.ts';

const { asn1 } = forge;
const SEEDED = { seed: 7, numRuns: 300 };
const readByForge = (der: Buffer): any => asn1.fromDer(der.toString('latin1'));

test('node-forge reads what we write, and writes the same bytes', () => {
  const arcs = fc.array(fc.nat(2 ** 28 - 1), { maxLength: 8 });
  const size = fc.oneof(fc.nat(300), fc.constantFrom(127, 128, 255, 256, 65_535, 65_536));
  const seconds = fc.integer({ min: 0, max: 2 ** 32 });
  const property = fc.property(arcs, fc.nat(), size, seconds, fc.string(), (rest, number, length, at, text) => {
    const dotted = [2, 5, ...rest].join('.');
    const parts = [oid(dotted), integer(number), octets(Buffer.alloc(length, 9)), time(at * 1000), bmp(text)];
    const der = sequence(...parts);
    const [id, whole, bytes, date, wide] = readByForge(der).value;
    const readTime = date.type === asn1.Type.UTCTIME ? asn1.utcTimeToDate : asn1.generalizedTimeToDate;

    expect([asn1.derToOid(id.value), oidOf(parts[0])]).toEqual([dotted, dotted]);
    expect(whole.value).toBe(asn1.integerToDer(number).getBytes());
    expect([bytes.value.length, readTime(date.value).getTime(), wide.value]).toEqual([length, at * 1000, text]);
    expect(asn1.toDer(readByForge(der)).toHex()).toBe(der.toString('hex'));
    expect(childrenOf(decode(der)).map((part) => part.length)).toEqual(parts.map((part) => part.length));
  });
  fc.assert(property, SEEDED);
});

test.each([
  ['nothing', ''],
  ['a tag alone', '30'],
  ['contents cut short', '30030500'],
  ['a length cut short', '308201'],
  ['bytes after the value', '300000'],
  ['a child that runs past its parent', '30020401'],
  ['an indefinite length', '308005000000'],
  ['a short length in the long form', '3081020500'],
  ['a padded length', `30820080${'0500'.repeat(64)}`],
  ['a huge length', `3088${'ff'.repeat(8)}`],
  ['a tag of several bytes', '3f0100'],
])('refuses %s', (_what, hex) => {
  expect(() => childrenOf(decode(Buffer.from(hex, 'hex')))).toThrow(/ASN\.1/);
});

test.each([
  ['empty', '0600'],
  ['padded', '0604551d8011'],
  ['unfinished', '0604551d1181'],
])('refuses an identifier that is %s', (_what, hex) => {
  expect(() => oidOf(Buffer.from(hex, 'hex'))).toThrow(/identifier/);
});
