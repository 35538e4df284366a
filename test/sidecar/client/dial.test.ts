import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { createRoot, openAuthority, signLeaf } from '../../../shared/x509/authority.ts';
import { generateKey, privateKeyPem, publicKeyInfo } from '../../../shared/x509/keys.ts';
import { dialTls } from '../../../sidecar/client/dial.ts';

const HOST = 'podtls-issuer.podtls.svc';
const validity = { notBefore: Date.now() - 60_000, notAfter: Date.now() + 3_600_000 };
const [rootKeys, keys] = [await generateKey('ecdsa-p256'), await generateKey('ecdsa-p256')];
const root = createRoot(rootKeys, 'root', validity);

/** Dials a server whose certificate is from the trusted root. */
async function dial(names) {
  const { pem } = signLeaf(openAuthority(new X509Certificate(root), rootKeys.privateKey), {
    ...validity,
    identity: { commonName: 'server', dnsNames: [], ips: [], uris: [], ...names },
    usages: ['server'],
    publicKey: keys.publicKey,
    publicKeyInfo: publicKeyInfo(keys.publicKey),
  });
  const server = createServer({ cert: pem, key: privateKeyPem(keys.privateKey) }, (socket) =>
    socket.on('error', () => {}).end(`${socket.servername}`),
  ).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const socket = dialTls('127.0.0.1', { host: HOST, port: server.address().port }, [root]);
  onTestFinished(() => {
    socket.destroy();
    server.close();
  });
  await once(socket, 'secureConnect');
  return socket;
}

test('the handshake names the issuer, and accepts a certificate with that name', async () => {
  const socket = await dial({ dnsNames: ['podtls-webhook.podtls.svc', HOST] });
  expect(`${await once(socket, 'data')}`).toBe(HOST);
});

test.each([
  ['another name', { dnsNames: ['podtls-webhook.podtls.svc'] }],
  ['a longer name', { dnsNames: [`${HOST}.example`, `x.${HOST}`] }],
  ['only the address that was dialled', { ips: ['127.0.0.1'] }],
  ['the name only in its subject', { commonName: HOST, dnsNames: ['other.svc'] }],
  ['the name inside a URI', { uris: [`spiffe://x/,DNS:${HOST}`] }],
])('a certificate with %s is refused', async (_what, names) => {
  await expect(dial(names)).rejects.toMatchObject({ code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
});
