/** Inputs of the kinds that fuzzing has found, made by hand so that no seed decides whether they run. */
import { rootCertificates } from 'node:tls';
import { expect, test } from 'vitest';
import { isSelfSigned, readCertificates } from '../../issuer/ca/imported/tls-secret.ts';
import { textOf } from '../../shared/x509/der.ts';
import { fromPem, toPem } from '../../shared/x509/pem.ts';
import { makeCa } from '../support/pki.ts';

const { cert } = makeCa('root', { extensions: { nameConstraints: 'permitted;DNS:svc' } });

function changed(from, to) {
  const hex = fromPem('CERTIFICATE', cert)[0].toString('hex');
  expect(hex).toMatch(from);
  return toPem('CERTIFICATE', Buffer.from(hex.replace(from, to), 'hex'));
}

test.each([
  ['a date with letters', /301e170d..../, '301e170d7878'],
  ['an extension twice', '0603551d0f', '0603551d13'],
  ['basic constraints that are cut short', '040530030101ff', '040530040101ff'],
  ['a name constraint of the wrong form', '8203737663', 'a203737663'],
])('a certificate with %s is refused as damaged', (_what, from, to) => {
  expect(() => readCertificates(changed(from, to), 'tls.crt')).toThrow('tls.crt holds a damaged certificate');
});

test('a root with a key of an unknown kind is read, and has signed nothing', () => {
  const [root] = readCertificates(changed('06072a8648ce3d0201', '06072a8648ce3d027f'), 'ca.crt');
  expect(isSelfSigned(root)).toBe(false);
});

test("every one of Mozilla's roots is read", () => {
  expect(readCertificates(rootCertificates.join('\n'), 'ca.crt')).toHaveLength(rootCertificates.length);
});

test('a BMPString with half a character is refused', () => {
  expect(() => textOf(Buffer.from('1e0100', 'hex'))).toThrow('whole characters');
});
