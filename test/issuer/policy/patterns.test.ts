import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isInRange, matchesPattern, parseDnsPattern, parseIpRange } from '../../../issuer/policy/patterns.ts';

test.each([
  ['example.com', ['example.com'], ['a.example.com', 'xexample.com', 'example.com.org', 'com']],
  ['*.example.com', ['a.example.com'], ['example.com', 'a.b.example.com', 'a.examplexcom']],
  ['**.example.com', ['a.example.com', 'a.b.c.example.com'], ['example.com', 'a.xexample.com']],
  ['a.*.example.com', ['a.b.example.com'], ['a.example.com', 'b.b.example.com', 'a.b.c.example.com']],
  ['**.{namespace}.example', ['a.b.shop.example'], ['shop.example', 'a.myshop.example', 'shop.bank.example']],
  [' *.{Namespace}.Example.COM. ', ['a.shop.example.com'], ['a.shop-2.example.com']],
])('the pattern %j in the namespace shop', (text, hits, misses) => {
  const pattern = parseDnsPattern(text);
  expect([...hits, ...misses].filter((name) => matchesPattern(pattern, name, 'shop'))).toEqual(hits);
});

test.each(['', 'web-*.example.com', 'a.**.com', '{namespace}-a.com', '.example.com', '{pod}.com', 'a.com, b.com'])(
  '%j is no pattern',
  (text) => expect(() => parseDnsPattern(text)).toThrow('one whole label'),
);

test.each(['192.0.2.1', '192.0.2.0/24', '2001:db8::/32'])('the pattern %s is sent to ipRanges', (text) => {
  expect(() => parseDnsPattern(text)).toThrow('spec.allow.ipRanges');
});

test.each([
  ['192.0.2.7', ['192.0.2.7'], ['192.0.2.6']],
  [' 192.0.2.77/28 ', ['192.0.2.64', '192.0.2.79'], ['192.0.2.63', '192.0.2.80']],
  ['0.0.0.0/0', ['255.255.255.255'], ['::1']],
  ['::/0', ['2001:db8::1'], ['192.0.2.1']],
  ['2001:DB8::/33', ['2001:db8:7fff::1'], ['2001:db8:8000::']],
])('the range %j', (text, hits, misses) => {
  expect([...hits, ...misses].filter((ip) => isInRange(parseIpRange(text), ip))).toEqual(hits);
});

test.each(['', '192.0.2.0/33', '::/129', '192.0.2/24', '192.0.2.0/', '192.0.2.0/255.0.0.0', '192.0.2.1-192.0.2.9'])(
  '%j is no range',
  (text) => expect(() => parseIpRange(text)).toThrow('such as 192.0.2.0/24'),
);

test.each([
  ['ipv4', 32, (bytes) => bytes.join('.')],
  ['ipv6', 128, (bytes) => bytes.toString('hex').match(/.{4}/g).join(':')],
])("%s ranges agree with Node's BlockList, one bit away from the network", (family, bits, format) => {
  const bytes = fc.uint8Array({ minLength: bits / 8, maxLength: bits / 8 });
  const property = fc.property(bytes, fc.nat(bits), fc.nat(bits - 1), (network, prefix, flipped) => {
    const other = Buffer.from(network);
    other[flipped >> 3] ^= 0x80 >> (flipped & 7);
    const [base, ip] = [format(Buffer.from(network)), format(other)];
    const list = new BlockList();
    list.addSubnet(base, prefix, family);
    expect(isInRange(parseIpRange(`${base}/${prefix}`), ip)).toBe(list.check(ip, family));
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});
