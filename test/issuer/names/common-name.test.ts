import { expect, test } from 'vitest';
import { commonNameFor, DEFAULT_COMMON_NAME, parseCommonNameTemplate } from '../../../issuer/policy/common-name.ts';
import { openssl } from '../../support/openssl.ts';

const nameOf = (serviceAccount, template = DEFAULT_COMMON_NAME) =>
  commonNameFor(template, { namespace: 'shop', serviceAccount, name: 'web-0' });

test('the default is NAMESPACE/SERVICEACCOUNT, and a template may use the pod', () => {
  expect(nameOf('www.example.com')).toBe('shop/www.example.com');
  expect(nameOf('api', parseCommonNameTemplate('ovn {pod}@{namespace}:{serviceAccount}'))).toBe('ovn web-0@shop:api');
});

test('past 64 bytes, a prefix is followed by 128 bits of SHA-256 over the whole identity', () => {
  expect(nameOf('a'.repeat(59))).toBe(`shop/${'a'.repeat(59)}`);
  for (const account of ['a'.repeat(60), `${'a'.repeat(252)}b`]) {
    const hash = openssl(['dgst', '-sha256', '-r', 'identity'], { identity: `shop/${account}` }).slice(0, 32);
    expect(nameOf(account)).toBe(`shop/${'a'.repeat(26)}~${hash}`);
  }
});

test.each(['', '{node}', '{namespace', 'a~b', 'café', 'a\nb'])('the template %j is refused', (template) => {
  expect(() => parseCommonNameTemplate(template)).toThrow('{namespace}, {serviceAccount} and {pod}');
});
