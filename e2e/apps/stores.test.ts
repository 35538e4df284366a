// Takes about 10 s. It needs no cluster: Java, Go and OpenSSL judge files that the product's code writes here.
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createRoot, openAuthority, signLeaf } from '../../shared/x509/authority.ts';
import { generateKey, KEY_TYPES, publicKeyInfo } from '../../shared/x509/keys.ts';
import { keystore, truststore } from '../../sidecar/files/formats/pkcs12.ts';
import { attempt, run, tools } from '../support/index.ts';
import { RUN_DIR } from '../support/settings.ts';

const PASSWORD = 'a $(plain) "one"';
const notBefore = Math.floor(Date.now() / 1000) * 1000 - 60_000;
const dir = mkdtempSync(join(RUN_DIR, 'stores-'));

function file(name, content) {
  writeFileSync(join(dir, name), content);
  return join(dir, name);
}

async function newCa(notAfter = notBefore + 86_400_000) {
  const keys = await generateKey('ecdsa-p256');
  const root = new X509Certificate(createRoot(keys, 'one name for all', { notBefore, notAfter }));
  return { root, authority: openAuthority(root, keys.privateKey), notAfter };
}

async function newLeaf({ authority, notAfter }, keyType, random?) {
  const { publicKey, privateKey } = await generateKey(keyType);
  const leaf = {
    identity: { commonName: 'shop/web', dnsNames: ['web.shop.svc'], ips: [], uris: [] },
    usages: ['server', 'client'],
    publicKeyInfo: publicKeyInfo(publicKey),
    keyType: publicKey.asymmetricKeyType,
    notBefore,
    notAfter,
  };
  return { privateKey, ...signLeaf(authority, leaf, random) };
}

async function java(program, ...args) {
  const [path] = await tools('java');
  return (await run([path, '-XX:TieredStopAtLevel=1', `e2e/judges/${program}.java`, ...args])).trim().split('\n');
}

test('Java shakes hands from the stores of every key type, and trusts each root by its own alias', async () => {
  const [older, ca] = [await newCa(), await newCa()];
  const roots = file('truststore.p12', truststore([older.root, ca.root], PASSWORD));
  const stores = await Promise.all(
    KEY_TYPES.map(async (type) => {
      const { privateKey, pem } = await newLeaf(ca, type);
      return file(type, keystore(privateKey, [new X509Certificate(pem), ca.root], PASSWORD));
    }),
  );
  expect(await java('Stores', PASSWORD, roots, ...stores)).toEqual([
    'trusted entries: 2',
    'wrong password: refused',
    ...KEY_TYPES.map((type) => `${type}: aliases [tls], chain of 2, TLSv1.2 CN=shop/web, TLSv1.3 CN=shop/web`),
  ]);

  const { stderr } = await attempt([
    'openssl',
    'pkcs12',
    '-info',
    '-noout',
    '-in',
    stores[0],
    '-passin',
    `pass:${PASSWORD}`,
  ]);
  expect(stderr).toContain('MAC: sha256');
  expect(stderr).toMatch(/Shrouded Keybag: PBES2, PBKDF2, AES-256-CBC, .*hmacWithSHA256/);
});

test('OpenSSL, Go and Java agree on serials from edge bytes, under CAs that end around 2050', async () => {
  const paths = [];
  const expected = [];
  for (const end of ['2049-12-31T23:59:59Z', '2050-01-01T00:00:00Z', '2126-06-01T00:00:00Z']) {
    const ca = await newCa(Date.parse(end));
    const root = file(end, ca.root.toString());
    for (const byte of [0x00, 0x7f, 0x80, 0xff]) {
      const { pem, serial } = await newLeaf(ca, 'ecdsa-p256', Buffer.alloc(16, byte));
      const leaf = file(`${end}-${byte}`, pem);
      expect(await run(['openssl', 'verify', '-x509_strict', '-CAfile', root, leaf])).toContain(': OK');
      expect(new X509Certificate(pem).serialNumber).toBe(serial);
      paths.push(root, leaf);
      expected.push(`${serial} ${end} ${end}`);
    }
  }
  const [go] = await tools('go');
  const env = { CGO_ENABLED: '0', GOCACHE: join(dir, 'go-cache'), GOPATH: join(dir, 'go') };
  expect((await run([go, 'run', 'e2e/judges/chains.go', ...paths], { env })).trim().split('\n')).toEqual(expected);
  expect(await java('Chains', ...paths)).toEqual(expected);
});
