import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkCsr } from '../../../issuer/issuance/check-csr.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { createCsr } from '../../../shared/x509/csr.ts';
import { childrenOf, explicit, oid, sequence, set, utf8 } from '../../../shared/x509/der.ts';
import { derSigner, generateKey } from '../../../shared/x509/keys.ts';
import { fromPem, toPem } from '../../../shared/x509/pem.ts';

const LABEL = 'CERTIFICATE REQUEST';
const identity = { commonName: 'shop/web', dnsNames: ['web.shop.svc'], ips: ['fd00::7'], uris: [] };
const keys = await generateKey('ecdsa-p256');
const [der] = fromPem(LABEL, createCsr(keys, identity, ['server']));

test('a damaged CSR is refused, or is still the same request for the same key', () => {
  const damage = fc.array(fc.tuple(fc.nat(der.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.property(damage, fc.nat(3), (changes, cut) => {
    const bytes = Buffer.from(der);
    for (const [index, byte] of changes) bytes[index] = byte;
    let csr;
    try {
      csr = checkCsr(toPem(LABEL, bytes.subarray(0, cut === 0 ? changes[0][0] : undefined)), identity, ['server']);
    } catch (error) {
      expect(error).toBeInstanceOf(Refusal);
      return;
    }
    expect(csr.publicKey.equals(keys.publicKey)).toBe(true);
  });
  fc.assert(property, { seed: 5, numRuns: 2000 });
});

test.each([
  ['a challenge password', () => sequence(oid('1.2.840.113549.1.9.7'), set(utf8('secret')))],
  ["Microsoft's request for extensions", (own) => sequence(oid('1.3.6.1.4.1.311.2.1.14'), childrenOf(own)[1])],
  ['a second request for extensions', (own) => own],
])('a well-signed CSR with %s is refused', (_what, further) => {
  const [version, subject, key, attributes] = childrenOf(childrenOf(der)[0]);
  const [own] = childrenOf(attributes);
  const check = (...all) => {
    const signed = derSigner(keys.privateKey).sign(sequence(version, subject, key, explicit(0, ...all)));
    return checkCsr(toPem(LABEL, signed), identity, ['server']);
  };
  expect(check(own).otherAttributes).toEqual([]);
  expect(() => check(own, further(own))).toThrow(expect.objectContaining({ code: 'CsrForbiddenExtension' }));
});

test('deep nesting is refused, and overflows no stack', () => {
  const nested = Buffer.from('3080'.repeat(30_000), 'hex');
  expect(() => checkCsr(toPem(LABEL, nested), identity, ['server'])).toThrow(
    expect.objectContaining({ code: 'CsrMalformed' }),
  );
});
