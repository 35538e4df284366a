import { X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { nameConstraintProblem, usageConstraintProblem } from '../../../../issuer/ca/imported/constraints.ts';
import { openImportedCa } from '../../../../issuer/ca/imported/imported-ca.ts';
import { signLeaf } from '../../../../shared/x509/authority.ts';
import { bundlePem } from '../../../../shared/x509/certificate.ts';
import { generateKey, publicKeyInfo } from '../../../../shared/x509/keys.ts';
import { listNames } from '../../../../shared/x509/profile.ts';
import { distinguishedName } from '../../../../shared/x509/subject.ts';
import { openssl, verifyStrictly } from '../../../support/openssl.ts';
import { base64, DAY, makeCa, makeKey, secretData } from '../../../support/pki.ts';

const identity = {
  commonName: 'shop/default',
  dnsNames: ['web.shop.svc', 'web.shop.svc.cluster.local'],
  ips: ['10.0.0.7', 'fd00::7'],
  uris: ['spiffe://cluster.local/ns/shop/sa/default'],
};
const leafKey = publicKeyInfo((await generateKey('ecdsa-p256')).publicKey);
const root = makeCa('Root');
const middle = makeCa('Middle', { parent: root });
const signing = makeCa('Signing Zürich', { parent: middle });
const rsaRoot = makeCa('RSA root', { key: makeKey('rsa2048') });

const open = (ca, roots?, additional = []) =>
  openImportedCa(
    secretData(ca, roots),
    additional.map((pem) => new X509Certificate(pem)),
    Date.now(),
  );

function leafOf(ca) {
  const validity = { notBefore: Date.now() - 5000, notAfter: Date.now() + 600_000 };
  const leaf = { identity, usages: ['server', 'client'], publicKeyInfo: leafKey, keyType: 'ec', ...validity };
  return signLeaf(ca.authority, leaf).pem + ca.intermediates;
}

function expectWorks(ca, trust) {
  expect(verifyStrictly(leafOf(ca), trust, '-purpose', 'sslserver')).toContain('OK');
}

const traditional = (key) => openssl(['pkey', '-traditional', '-in', 'key'], { key });

describe('a CA signs leaves that OpenSSL accepts', () => {
  test.each(['p384', 'ed25519'])('a %s intermediate under an RSA root', (kind) => {
    expectWorks(open(makeCa('Sub', { parent: rsaRoot, key: makeKey(kind) }), rsaRoot.cert), rsaRoot.cert);
  });

  test.each([
    ['EC as PKCS#8', root, (key) => key],
    ['EC as SEC1', root, traditional],
    ['EC after its parameters', root, (key) => openssl(['ecparam', '-name', 'prime256v1']) + traditional(key)],
    ['RSA as PKCS#8', rsaRoot, (key) => key],
    ['RSA as PKCS#1', rsaRoot, traditional],
    ['one file for key and certificate', root, (key) => root.cert + key],
  ])('%s, also with comments, indentation and CRLF', (_, ca, encode) => {
    const key = encode(ca.key);
    const untidy = (pem) => `\ufeffBag Attributes\n  friendlyName: my-ca\n${pem}`.replaceAll('\n', ' \r\n  ');
    expectWorks(open({ ...ca, key }), ca.cert);
    expectWorks(open({ key: untidy(key), cert: untidy(ca.cert) }), ca.cert);
  });

  test.each([
    ['in order', [signing, middle], [root]],
    ['reversed', [root, middle, signing], []],
    ['with repeats and a stranger', [middle, rsaRoot, signing, middle], [root, root]],
    ['with the intermediate in ca.crt', [signing], [root, middle]],
  ])('a chain %s gives the same files', (_, inChain, inRoots) => {
    const pem = (list) => list.map(({ cert }) => cert).join('');
    const ca = open({ key: signing.key, cert: pem(inChain) }, pem(inRoots));
    expect(ca.intermediates).toBe(signing.cert + middle.cert);
    expect(bundlePem(ca.roots)).toBe(root.cert);
    expectWorks(ca, root.cert);
  });

  test('expired twins of renewed certificates are passed over', () => {
    const past = { from: -2 * DAY, to: -DAY };
    const oldRoot = makeCa('Root', { key: root.key, ...past });
    const oldMiddle = makeCa('Middle', { key: middle.key, parent: root, ...past });
    const ca = open({ ...middle, cert: oldMiddle.cert + middle.cert }, oldRoot.cert + root.cert);
    expect(ca.intermediates).toBe(middle.cert);
    expectWorks(ca, bundlePem(ca.roots));
  });

  test('a root that only additionalTrust holds still bounds the leaves', () => {
    const brief = makeCa('Brief', { to: 600 });
    const ca = open(makeCa('Sub', { parent: brief }), undefined, [brief.cert]);
    expect(ca.notAfter).toBe(Date.parse(new X509Certificate(brief.cert).validTo));
  });
});

describe('a CA is refused with the cause', () => {
  const encrypted = (...flags) =>
    openssl(['pkey', '-aes128', '-passout', 'pass:x', '-in', 'key', ...flags], { ...root });
  const lastLevel = () => makeCa('Last', { extensions: { basicConstraints: 'critical,CA:TRUE,pathlen:0' } });
  const under = (parent) => [makeCa('Sub', { parent }), parent.cert];

  test.each([
    ['an encrypted PKCS#8 key', () => [{ ...root, key: encrypted() }], /encrypted/],
    ['an encrypted SEC1 key', () => [{ ...root, key: encrypted('-traditional') }], /encrypted/],
    ["another CA's key", () => [{ ...root, key: middle.key }], /does not match/],
    ['a key of another kind', () => [{ ...root, key: rsaRoot.key }], /does not match/],
    ['swapped files', () => [{ key: root.cert, cert: root.key }], /swap the two/],
    ['a key with a line missing', () => [{ ...root, key: root.key.replace(/\n.*/, '') }], /damaged key/],
    ['base64 twice', () => [{ ...root, cert: base64(root.cert) }], /base64-encoded once too often/],
    ['half of a DER file', () => [{ ...root, cert: new X509Certificate(root.cert).raw.subarray(0, 200) }], /cut off/],
    ['a chain that lost its end', () => [{ ...middle, cert: middle.cert + root.cert.slice(0, 200) }], /cut off/],
    ['a chain that lost its start', () => [{ ...root, cert: middle.cert.slice(200) + root.cert }], /cut off/],
    ['a weak key', () => [makeCa('Weak', { key: makeKey('rsa1024') })], /too weak/],
    ['a leaf', () => [makeCa('Leaf', { extensions: { basicConstraints: 'CA:FALSE' } })], /not a CA/],
    ['no keyCertSign', () => [makeCa('Sub', { extensions: { keyUsage: 'digitalSignature' } })], /not a CA/],
    ['an expired CA', () => [makeCa('Old', { from: -DAY, to: -5 })], /CN=Old" expired/],
    ['a future CA', () => [makeCa('New', { from: DAY })], /not valid until/],
    ['an expired root', () => under(makeCa('Old', { from: -DAY, to: -5 })), /CN=Old" expired/],
    ['no root', () => [middle], /CN=Root.*put the root/],
    ['an intermediate in place of the root', () => [signing, middle.cert], /CN=Root.*put the root/],
    ['a root that allows no intermediate', () => under(lastLevel()), /path length 0/],
    [
      'the same root in additionalTrust',
      () => under(lastLevel()).flatMap((each, at) => (at ? [undefined, [each]] : [each])),
      /path length 0/,
    ],
  ])('%s', (_, make, cause) => {
    expect(() => open(...make())).toThrow(cause);
  });
});

describe("podtls and OpenSSL agree on a root's constraints", () => {
  test.each([
    ['permitted;DNS:svc,permitted;DNS:.CLUSTER.local', undefined],
    ['permitted;DNS:cluster.local', 'DNS:web.shop.svc'],
    ['permitted;DNS:hop.svc,permitted;DNS:local', 'DNS:web.shop.svc'],
    ['permitted;DNS:.web.shop.svc,permitted;DNS:local', 'DNS:web.shop.svc'],
    ['excluded;DNS:web.shop.svc', 'DNS:web.shop.svc'],
    ['excluded;DNS:example.com,permitted;email:example.com', undefined],
    ['permitted;IP:10.0.0.0/255.0.0.0', 'IP:fd00::7'],
    ['permitted;IP:10.0.0.0/255.0.0.0,permitted;IP:fd00::/ffff::', undefined],
    ['excluded;IP:10.0.0.4/255.255.255.252', 'IP:10.0.0.7'],
    ['excluded;IP:10.0.0.8/255.255.255.248', undefined],
    ['permitted;URI:cluster.local', undefined],
    ['permitted;URI:.local', undefined],
    ['permitted;URI:local', 'URI:spiffe://'],
    ['permitted;dirName:elsewhere', 'the subject'],
    ['excluded;dirName:elsewhere', undefined],
  ])('%s', (constraint, forbidden) => {
    const parent = makeCa('Root', { key: root.key, extensions: { nameConstraints: `critical,${constraint}` } });
    const ca = open(middle, parent.cert);
    const problem = nameConstraintProblem(ca.constraints, distinguishedName(identity), listNames(identity));
    expect(problem).toEqual(forbidden && expect.stringContaining(forbidden));
    if (forbidden) expect(() => expectWorks(ca, parent.cert)).toThrow(/subtree violation/);
    else expectWorks(ca, parent.cert);
  });

  test('an extended key usage', () => {
    const ca = open(makeCa('Sub', { parent: root, extensions: { extendedKeyUsage: 'serverAuth' } }), root.cert);
    expect(usageConstraintProblem(ca.constraints, ['server'])).toBeUndefined();
    expectWorks(ca, root.cert);
    expect(usageConstraintProblem(ca.constraints, ['server', 'client'])).toMatch(/forbids the usage client/);
    expect(() => verifyStrictly(leafOf(ca), root.cert, '-purpose', 'sslclient')).toThrow(/purpose/);
  });
});
