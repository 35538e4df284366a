import { createPrivateKey, X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { canonicalIps } from '../../../shared/values/ip.ts';
import { createRoot, openAuthority, signLeaf } from '../../../shared/x509/authority.ts';
import { fieldsOf, parseCertificates, validityOf } from '../../../shared/x509/certificate.ts';
import { chainProblem, leafProblem } from '../../../shared/x509/chain.ts';
import { createCsr, parseCsr } from '../../../shared/x509/csr.ts';
import { generateKey, KEY_TYPES, publicKeyInfo, verifyDer } from '../../../shared/x509/keys.ts';
import { listNames, readNames } from '../../../shared/x509/profile.ts';
import { openssl, verifyStrictly } from '../../support/openssl.ts';

const now = Date.now();
const validity = { notBefore: now - 60_000, notAfter: now + 3_600_000 };
const identity = {
  commonName: 'shop/web',
  dnsNames: ['web.shop.svc'],
  ips: ['10.1.2.3', 'fd00::5'],
  uris: ['spiffe://cluster.local/ns/shop/sa/web'],
};

async function newCa(name = 'test root', dates = validity) {
  const keys = await generateKey('ecdsa-p256');
  const pem = createRoot(keys, name, dates);
  return { pem, authority: openAuthority(new X509Certificate(pem), keys.privateKey) };
}

function leafFor({ publicKey }, changes = {}) {
  const key = { publicKeyInfo: publicKeyInfo(publicKey), keyType: publicKey.asymmetricKeyType };
  return { identity, usages: ['server', 'client'], ...key, ...validity, ...changes };
}

const ca = await newCa();
const keys = await generateKey('ecdsa-p256');

describe.each(KEY_TYPES)('%s', (type) => {
  test('OpenSSL accepts the CSR and, strictly, the certificate', async () => {
    const pair = await generateKey(type);
    const csr = createCsr(pair, identity, ['server']);
    expect(openssl(['req', '-in', 'csr', '-verify', '-noout', '-text'], { csr })).toContain('IP Address:10.1.2.3');
    const parsed = parseCsr(csr);
    expect(verifyDer(parsed.signed, parsed.publicKey)).toBe(true);

    const { pem } = signLeaf(ca.authority, leafFor(pair));
    expect(verifyStrictly(pem, ca.pem, '-purpose', 'sslserver', '-verify_ip', 'fd00:0::5')).toContain('OK');
    expect(verifyStrictly(pem, ca.pem, '-purpose', 'sslclient', '-verify_hostname', 'web.shop.svc')).toContain('OK');
  });
});

test.each([0x00, 0x7f, 0x80, 0xff])('a serial whose random bytes are %i is positive and minimal', (byte) => {
  const { pem, serial } = signLeaf(ca.authority, leafFor(keys), Buffer.alloc(16, byte));
  expect(openssl(['x509', '-in', 'pem', '-noout', '-serial'], { pem })).toBe(`serial=${serial}\n`);
  expect(serial).toMatch(/^[4-7][0-9A-F]{31}$/);
});

test('dates change type at 2050', async () => {
  const dates = { notBefore: Date.UTC(2049, 11, 31, 23, 59, 59), notAfter: Date.UTC(2050, 0, 1) };
  const { pem } = await newCa('late', dates);
  const dump = openssl(['asn1parse', '-in', 'pem'], { pem });
  expect(dump).toMatch(/UTCTIME +:491231235959Z/);
  expect(dump).toMatch(/GENERALIZEDTIME +:20500101000000Z/);
  expect(validityOf(new X509Certificate(pem))).toEqual(dates);
});

test.each([
  ['ec', '-pkeyopt', 'ec_paramgen_curve:P-384'],
  ['rsa:2048', '-sha256', '-utf8'],
])("the AKI is the CA's own SKI, however that was made: %s", (...newKey) => {
  const extensions = ['subjectKeyIdentifier=01:02:03', 'authorityKeyIdentifier=none', 'keyUsage=critical,keyCertSign'];
  const both = openssl([
    ...['req', '-x509', '-nodes', '-keyout', '-', '-subj', '/C=DE/O=Example/CN=Root', '-newkey', ...newKey],
    ...extensions.flatMap((text) => ['-addext', text]),
  ]);
  const [root] = parseCertificates(both);
  const { pem } = signLeaf(openAuthority(root, createPrivateKey(both)), leafFor(keys));
  expect(openssl(['x509', '-in', 'pem', '-noout', '-ext', 'authorityKeyIdentifier'], { pem })).toContain('01:02:03');
  expect(verifyStrictly(pem, String(root))).toContain('OK');
});

test('any names survive a CSR and a certificate, and OpenSSL finds each IP', () => {
  const names = fc.record({
    dnsNames: fc.uniqueArray(fc.domain()),
    ips: fc.array(fc.oneof(fc.ipV4(), fc.ipV6())).map(canonicalIps),
    uris: fc.constant([]),
  });
  const property = fc.property(names, (wanted) => {
    const subject = { ...wanted, commonName: 'a/b' };
    expect(readNames(parseCsr(createCsr(keys, subject, ['client'])).extensions)).toEqual(listNames(wanted));
    const leaf = new X509Certificate(signLeaf(ca.authority, leafFor(keys, { identity: subject })).pem);
    expect(readNames(fieldsOf(leaf).extensions)).toEqual(listNames(wanted));
    for (const ip of wanted.ips) expect(leaf.checkIP(ip)).toBe(ip);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a chain is refused for its issuer, dates, key or names', async () => {
  const chain = parseCertificates(signLeaf(ca.authority, leafFor(keys)).pem);
  const trust = parseCertificates(ca.pem);
  const namesake = parseCertificates((await newCa()).pem);
  expect(chainProblem(chain, [...namesake, ...trust], now)).toBeUndefined();
  expect(chainProblem(chain, namesake, now)).toContain('nor in the trust bundle');
  expect(chainProblem(chain, trust, now + 7_200_000)).toContain('expired');
  expect(chainProblem(chain, trust, now - 7_200_000)).toContain('not valid until');
  expect(leafProblem(chain[0], keys.publicKey, identity)).toBeUndefined();
  expect(leafProblem(chain[0], (await generateKey('ed25519')).publicKey, identity)).toContain('another key');
  expect(leafProblem(chain[0], keys.publicKey, { ...identity, uris: [] })).toContain('not granted');
  expect(leafProblem(chain[0], keys.publicKey, { ...identity, ips: [...identity.ips, '::2'] })).toContain('missing');
});
