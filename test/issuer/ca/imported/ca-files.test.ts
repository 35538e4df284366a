/** CA files in every form give what their plain PEM gives, or a message that names the cause. */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readCertificateFile } from '../../../../issuer/ca/imported/ca-files.ts';
import { openImportedCa } from '../../../../issuer/ca/imported/imported-ca.ts';
import { readTlsSecret } from '../../../../issuer/ca/imported/tls-secret.ts';
import { CONFIG_MAPS, SECRETS } from '../../../../kube/resources.ts';
import { InvalidValue } from '../../../../shared/values/errors.ts';
import { truststore } from '../../../../sidecar/files/formats/pkcs12.ts';
import { openssl } from '../../../support/openssl.ts';
import { makeCa, makeKey } from '../../../support/pki.ts';
import { eventually } from '../../../support/rig.ts';
import { conditionOf, trustOf } from '../../controllers/trust-bundles/support.ts';
import { IMPORTED, startAdmin, TRUST } from '../../sources/support.ts';
import { CHAINS, importChain, signedWithSha1, versionOneRoot } from './chains.ts';
import { dataOf, exported, JKS, marked, pkcs7, pkcs12 } from './exports.ts';

const root = makeCa('Root');
const other = makeCa('Other', { key: makeKey('rsa2048') });
const ec = makeCa('EC', { parent: other });
const rsa = makeCa('RSA Zürich', { parent: root, key: other.key });
const der = (pem) => new X509Certificate(pem).raw;
const open = (files) => openImportedCa(dataOf(files), [], Date.now());
const utf16 = (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');

describe.each([
  ['an EC key under an RSA root', ec, other.cert],
  ['an RSA key under an EC root', rsa, root.cert],
])('%s', (_, ca, above) => {
  const store = (password, ...flags) => ({ 'tls.p12': pkcs12(ca, above, password, ...flags), password });
  const key = (...args) => ({ 'tls.key': exported([...args, '-in', 'key'], ca), password: 'secret\n' });
  const SECRET = ['-passout', 'pass:secret'];
  const plain = { 'tls.key': ca.key, 'tls.crt': ca.cert + above };

  test.each([
    ['PKCS#12 with AES', () => store('secret')],
    ['PKCS#12 with RC2 and 3DES', () => store('secret', '-legacy')],
    ['PKCS#12 with no password', () => store('')],
    ['PKCS#12 with no encryption', () => store('', '-keypbe', 'NONE', '-certpbe', 'NONE', '-nomac')],
    ['a password beyond ASCII, with AES', () => store('pässwörd €')],
    ['a password beyond ASCII, with 3DES', () => store('pässwörd €', '-legacy')],
    ['a password that ends in a space', () => ({ ...store('secret '), password: 'secret \r\n' })],
    ['a password from PowerShell', () => ({ ...store('secret'), password: utf16('secret\n') })],
    ['PKCS#12 in a Secret of type tls', () => ({ ...store('secret'), 'tls.crt': '', 'tls.key': '' })],
    ['PKCS#7', () => ({ ...plain, 'tls.crt': pkcs7(above + ca.cert) })],
    ['PKCS#7 in PEM', () => ({ ...plain, 'tls.crt': pkcs7(above + ca.cert, 'PEM') })],
    [
      'PKCS#7 labelled as a certificate',
      () => ({ ...plain, 'tls.crt': `${pkcs7(above + ca.cert, 'PEM')}`.replaceAll('PKCS7', 'CERTIFICATE') }),
    ],
    ['DER', () => ({ ...key('pkey', '-outform', 'DER'), 'tls.crt': der(ca.cert), 'ca.crt': der(above) })],
    [
      'two DER files in a row',
      () => ({ ...plain, 'tls.crt': Buffer.concat([der(ca.cert), der(above), Buffer.from('\n')]) }),
    ],
    ['base64 with no PEM lines', () => ({ ...plain, 'tls.crt': ca.cert.replace(/-----.*/g, ''), 'ca.crt': above })],
    [
      'key and chain in one file, stored twice',
      () => ({ 'tls.key': ca.cert + ca.key + above, 'tls.crt': ca.cert + ca.key + above }),
    ],
    ['a Java keystore beside PEM', () => ({ ...plain, 'keystore.jks': JKS })],
    ['UTF-16', () => ({ 'tls.key': utf16(ca.key), 'tls.crt': utf16(ca.cert + above).swap16() })],
    ['an encrypted PKCS#8 key', () => ({ ...plain, ...key('pkey', '-aes256', ...SECRET) })],
    ['an encrypted traditional key', () => ({ ...plain, ...key('pkey', '-des3', '-traditional', ...SECRET) })],
    [
      'an encrypted DER key',
      () => ({ ...plain, ...key('pkcs8', '-topk8', '-v1', 'PBE-SHA1-3DES', '-outform', 'DER', ...SECRET) }),
    ],
    [
      'a root marked for both purposes',
      () => ({
        ...plain,
        'ca.crt': marked(above, '-addtrust', 'serverAuth', '-addtrust', 'clientAuth', '-addreject', 'emailProtection'),
      }),
    ],
  ])('%s', (_, files) => {
    const opened = open(files());
    expect([opened.intermediates, opened.roots.map(String)[0]]).toEqual([ca.cert, above]);
    expect(createPrivateKey(atob(opened.files['tls.key'])).equals(createPrivateKey(ca.key))).toBe(true);
  });

  test.each([
    ['a wrong password', () => ({ ...store('secret'), password: 'guess' }), /tls.p12 does not open with this password/],
    ['a wrong password, with no MAC', () => ({ ...store('secret', '-nomac'), password: 'guess' }), /this password/],
    ['no password', () => ({ 'tls.p12': store('secret', '-legacy')['tls.p12'] }), /under the key "password"/],
    [
      'a wrong passphrase',
      () => ({ ...plain, ...key('pkey', '-aes256', ...SECRET), password: 'guess' }),
      /this password/,
    ],
    ['a rare cipher', () => store('secret', '-certpbe', 'PBE-SHA1-2DES'), /export it again/],
    ['no key', () => store('secret', '-nokeys'), /0 private keys/],
    ['half a file', () => ({ 'tls.p12': store('')['tls.p12'].subarray(0, 500) }), /cut off/],
    ['another name', () => ({ 'ca.pfx': store('')['tls.p12'] }), /ca.pfx.*tls.p12/],
    ['a rejected root', () => ({ ...plain, 'ca.crt': marked(above, '-addreject', 'clientAuth') }), /marks .* rejected/],
  ])('%s is refused with the cause', (_, files, cause) => {
    expect(() => open(files())).toThrow(cause);
  });
});

const PFX = pkcs12(ec, other.cert, 'secret');
const DER_KEY = createPrivateKey(ec.key).export({ type: 'pkcs8', format: 'der' });

test.each([
  [{ 'tls.p12': JKS }, 'tls.p12 is a Java keystore'],
  [{ 'ca.jks': JKS, password: 'secret' }, 'ca.jks is a Java keystore'],
  [{ 'tls.crt': JKS }, 'tls.crt is a Java keystore'],
  [{ 'tls.crt': ec.cert, 'tls.key': JKS }, 'tls.key is a Java keystore'],
  [{ 'tls.crt': ec.cert, 'tls.key': ec.key, 'ca.crt': JKS }, 'ca.crt is a Java keystore'],
  [{ 'tls.crt': PFX }, 'tls.crt is a PKCS#12 file'],
  [{ 'tls.crt': PFX, 'tls.key': PFX, password: 'secret' }, 'tls.crt is a PKCS#12 file'],
  [{ 'tls.crt': ec.cert, 'tls.key': PFX.toString('base64') }, 'tls.key is a PKCS#12 file'],
  [{ 'tls.crt': ec.key, 'tls.key': ec.cert }, 'swap the two'],
  [{ 'tls.crt': DER_KEY, 'tls.key': der(ec.cert) }, 'swap the two'],
  [{ 'tls.crt': ec.key + ec.cert, 'tls.key': '' }, 'tls.crt holds both the key and the chain'],
  [{ 'tls.key': utf16(ec.key + ec.cert) }, 'tls.key holds both the key and the chain'],
  [{ 'ca.pem': ec.cert + ec.key }, 'ca.pem holds both the key and the chain'],
  [{ 'ca.crt': ec.cert, 'ca.key': ec.key }, 'the private key is under ca.key'],
  [{ 'tls.crt': ec.cert }, 'tls.key is missing'],
  [{ 'tls.crt': ec.cert, 'tls.key': rsa.key, 'old.key': ec.key }, 'tls.key does not match'],
])('the misplaced files of row %# get their true cause', (files, cause) => {
  expect(() => open(files)).toThrow(cause);
});

test.each([
  ['-addreject', 'serverAuth'],
  ['-addreject', 'anyExtendedKeyUsage'],
  ['-addtrust', 'emailProtection'],
  ['-addtrust', 'serverAuth'],
])('a root with %s %s is left out', (...marks) => {
  const first = Buffer.from(other.cert + root.cert);
  const { certificates, restricted } = readCertificateFile(
    Buffer.concat([first, marked(other.cert, ...marks)]),
    'it',
    undefined,
  );
  expect([certificates.join(''), restricted.join('')]).toEqual([root.cert, other.cert]);
});

test("a tenant's Secret is read as PEM alone, and its marks hold", () => {
  const files = { 'tls.key': rsa.key, 'tls.crt': rsa.cert };
  expect(() => readTlsSecret(dataOf({ ...files, 'tls.crt': pkcs7(rsa.cert) }))).toThrow(/binary/);
  expect(() => readTlsSecret(dataOf({ 'tls.p12': pkcs12(rsa, root.cert, '') }))).toThrow(/no PEM/);
  expect(() => readTlsSecret(dataOf({ ...files, 'ca.crt': marked(root.cert, '-addreject', 'serverAuth') }))).toThrow(
    /marks/,
  );
});

test('a damaged file gives a value or a refusal', () => {
  const files = [
    der(rsa.cert),
    pkcs7(ec.cert + rsa.cert),
    pkcs12(rsa, ec.cert, '', '-keypbe', 'NONE', '-certpbe', 'NONE', '-nomac'),
  ];
  const property = fc.property(fc.constantFrom(...files), fc.nat({ max: 4000 }), fc.nat(255), (file, at, byte) => {
    const damaged = Buffer.from(file).fill(byte, at % file.length, (at % file.length) + 1);
    try {
      readCertificateFile(damaged, 'it', undefined);
    } catch (error) {
      expect(error).toBeInstanceOf(InvalidValue);
    }
  });
  fc.assert(property, { seed: 15, numRuns: 300 });
});

test.each(CHAINS)('the warning for $name', (chain) => {
  expect(importChain(chain).weaknesses).toMatch(chain.flagged ?? /^$/);
});

test('a pod gets a certificate from a PKCS#12 file under a version 1 root, also after the password breaks', async () => {
  const old = versionOneRoot();
  const admin = await startAdmin();
  const put = (password) =>
    admin.cluster.put(SECRETS, {
      metadata: { namespace: admin.namespace, name: 'own-ca' },
      data: dataOf({
        'tls.p12': pkcs12(
          makeCa('Sub', { parent: old, extensions: { authorityKeyIdentifier: 'none' } }),
          old.cert,
          'hunter2',
        ),
        password,
      }),
    });
  put('hunter2');
  admin.putClass('own', IMPORTED);
  await admin.condition('Ready');
  put('hunter3');
  expect((await admin.condition('CAInvalid')).message).toMatch(/password.*still signs/);
  const pod = await admin.ownPod();
  const files = { chain: pod.read('tls.crt'), ca: pod.read('ca.crt') };
  expect(openssl(['verify', '-CAfile', 'ca', '-untrusted', 'chain', 'chain'], files)).toContain('OK');
  expect(JSON.stringify(admin.log())).not.toContain('hunter');
});

test('a weak CA signs and is named, and additionalTrust takes binary files and drops a rejected root', async () => {
  const admin = await startAdmin();
  admin.putCa(signedWithSha1(root), root.cert);
  const [short, rejected] = [makeCa('Short', { key: makeKey('rsa1024') }), makeCa('Rejected')];
  admin.cluster.put(CONFIG_MAPS, {
    metadata: { namespace: admin.namespace, name: 'roots' },
    data: { 'ca.crt': `${marked(rejected.cert, '-addreject', 'serverAuth')}` },
    binaryData: dataOf({
      p7b: pkcs7(other.cert + rejected.cert),
      p12: truststore([new X509Certificate(short.cert)], 'changeit'),
    }),
  });
  const more = ['p7b', 'p12'].map((key) => ({ configMapName: 'roots', key }));
  admin.putClass('own', { ...IMPORTED, additionalTrust: [...TRUST.additionalTrust, ...more] });
  await admin.condition('Ready');
  expect(conditionOf(admin, 'ChainAccepted', 'own').message).toMatch(
    /Old intermediate" is signed with SHA-1.*Short.*1024/,
  );
  expect(conditionOf(admin, 'RootsIncluded', 'own').message).toMatch(/CN=Rejected/);
  expect((await admin.ownPod()).read('ca.crt')).toBe(root.cert + other.cert + short.cert);
  await eventually(() => expect(trustOf(admin)['class.own.crt']).toBe(root.cert + other.cert + short.cert));
});
