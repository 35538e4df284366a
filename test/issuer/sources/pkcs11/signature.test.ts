import { generateKeyPairSync, sign, verify } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkKeylessCa } from '../../../../issuer/ca/imported/imported-ca.ts';
import { secretLine } from '../../../../issuer/sources/password.ts';
import { ecdsaToDer } from '../../../../issuer/sources/pkcs11/signature.ts';
import { bytesOf, childrenOf } from '../../../../shared/x509/der.ts';
import { base64, makeCa } from '../../../support/pki.ts';

// Half of P-521's numbers start with a zero byte, and OpenSSL verifies only the shortest encoding.
test.each(['P-256', 'P-521'])("OpenSSL verifies a token's %s signatures as we encode them", (namedCurve) => {
  const { privateKey: key, publicKey } = generateKeyPairSync('ec', { namedCurve });
  for (let n = 0; n < 50; n++) {
    const raw = sign('sha256', Buffer.of(n), { key, dsaEncoding: 'ieee-p1363' });
    expect(verify('sha256', Buffer.of(n), publicKey, ecdsaToDer(raw))).toBe(true);
  }
});

test('any two numbers keep their values, and are positive and as short as they can be', () => {
  const number = fc.array(fc.constantFrom(0, 0, 1, 0x7f, 0x80, 0xff), { minLength: 4, maxLength: 4 });
  const shortest = (bytes) => {
    const hex = Buffer.from(bytes).readUInt32BE().toString(16);
    return hex.length % 2 ? `0${hex}` : hex.replace(/^(?=[89a-f])/, '00');
  };
  const holds = fc.property(number, number, (r, s) => {
    const encoded = childrenOf(ecdsaToDer(Buffer.from([...r, ...s]))).map((each) => bytesOf(each).toString('hex'));
    expect(encoded).toEqual([shortest(r), shortest(s)]);
  });
  fc.assert(holds, { seed: 1 });
});

test('with no key to go by, the lowest CA of tls.crt signs, in any order', () => {
  const root = makeCa('Root');
  const middle = makeCa('Middle', { parent: root });
  const low = makeCa('Low', { parent: middle });
  const expired = makeCa('Low', { parent: middle, key: low.key, from: -200, to: -100 });
  const holds = fc.property(fc.shuffledSubarray([root, middle, low, expired], { minLength: 4 }), (cas) => {
    const ca = checkKeylessCa({ 'tls.crt': base64(cas.map(({ cert }) => cert).join('')) }, [], Date.now());
    expect(ca.intermediates).toBe(low.cert + middle.cert);
  });
  fc.assert(holds, { seed: 1, numRuns: 20 });
});

test.each([' pä 1', ' pä 1\n', ' pä 1\n  \n', '\ufeff pä 1\r\n'])('a PIN saved as %j reads the same', (saved) =>
  expect(secretLine({ data: { pin: base64(saved) } }, 'pin')).toBe(' pä 1'),
);

test.each(['utf16le', 'latin1'])('a PIN saved as %s is never tried', (encoding) => {
  expect(secretLine({ data: { pin: base64(Buffer.from('pä', encoding)) } }, 'pin')).toBe('');
});
