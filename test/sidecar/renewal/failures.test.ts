/** What the gate says when the issuer cannot be reached, or answers wrongly. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../../shared/process/clock.ts';
import { createRoot, openAuthority, signLeaf } from '../../../shared/x509/authority.ts';
import { parseCsr } from '../../../shared/x509/csr.ts';
import { generateKey, publicKeyInfo } from '../../../shared/x509/keys.ts';
import { connectToIssuer } from '../../../sidecar/client/connect.ts';
import { planFor } from '../../../sidecar/renewal/plan.ts';
import { eventually, POD_IPS, startRig } from '../../support/rig.ts';

async function newRoot() {
  const keys = await generateKey('ecdsa-p256');
  const pem = createRoot(keys, 'root', { notBefore: Date.now() - 60_000, notAfter: Date.now() + 3_600_000 });
  return { pem, keys, authority: openAuthority(new X509Certificate(pem), keys.privateKey) };
}

async function silentPort() {
  const server = createServer((socket) => socket.on('error', () => {})).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close());
  return server.address().port;
}

test.each([
  ['a closed port', (_issuer, rig) => rig.stop(), /connect to the issuer at 127.0.0.1 .*ECONNREFUSED.*NetworkPolicies/],
  ['a silent port', async (issuer) => Object.assign(issuer, { port: await silentPort() }), /TLS handshake .*timed out/],
  [
    'an impostor',
    async (issuer) => {
      issuer.roots = (await newRoot()).pem;
      writeFileSync(issuer.caFile, issuer.roots);
    },
    /TLS handshake .*unable to verify/,
  ],
  ['a bad token', ({ tokenFile }) => writeFileSync(tokenFile, 'stale'), /authorisation failed: TokenInvalid/],
])('the gate names the step that %s fails', async (_what, spoil, message) => {
  const rig = await startRig();
  const pod = await rig.createPod();
  await spoil(pod.config.issuer, rig);
  pod.startSidecar({ podIPs: POD_IPS });
  await eventually(async () => expect(await pod.gate(POD_IPS, 0)).toMatch(message));
  expect(existsSync(`${pod.directory()}/tls.crt`)).toBe(false);
});

test.each([
  ['podtls-trust is absent', ({ caFile, addressFile }) => [caFile, addressFile].map((file) => rmSync(file))],
  ['podtls-trust holds a stale root', async ({ caFile }) => writeFileSync(caFile, (await newRoot()).pem)],
  ['podtls-trust holds rubbish', ({ caFile }) => writeFileSync(caFile, '-----BEGIN CERTIFICATE-----\nAAAA\n')],
  ["the webhook's roots are stale", async (issuer) => Object.assign(issuer, { roots: (await newRoot()).pem })],
])('the pod starts although %s', async (_what, spoil) => {
  const pod = await (await startRig()).createPod();
  await spoil(pod.config.issuer);
  await pod.reportIPs(POD_IPS);
  pod.startSidecar({ podIPs: POD_IPS });
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
});

test("the webhook's roots are dropped once the issuer has announced its own", async () => {
  const { issuer } = (await (await startRig()).createPod()).config;
  rmSync(issuer.caFile);
  (await connectToIssuer(issuer, '')).destroy();
  await expect(connectToIssuer(issuer, (await newRoot()).pem)).rejects.toThrow('unable to verify');
});

const identity = { commonName: 'shop/web', dnsNames: ['web.shop.svc'], ips: ['10.0.0.7'], uris: [] };
const [root, stranger] = [await newRoot(), await newRoot()];

test.each([
  ['another key', { publicKeyInfo: publicKeyInfo(stranger.keys.publicKey) }, root, 'another key'],
  ['a missing IP', { identity: { ...identity, ips: [] } }, root, 'is missing'],
  ['an extra name', { identity: { ...identity, uris: ['spiffe://x'] } }, root, 'not granted'],
  ['an end in the past', { notAfter: Date.now() - 1000 }, root, 'expired'],
  ['a start far ahead', { notBefore: Date.now() + 1_800_000 }, root, 'not valid until'],
  ['another CA', {}, stranger, 'nor in the trust bundle'],
])('a certificate with %s is never published', async (_what, changes, signer, message) => {
  const offer = { trust: root.pem, grant: { kind: 'certificates', subjects: [identity], usages: ['server'] } };
  const fetch = async ([{ csr }]) => {
    const good = {
      identity,
      usages: ['server'],
      ...parseCsr(csr),
      notBefore: Date.now() - 60_000,
      notAfter: Date.now() + 3_000_000,
    };
    return { kind: 'certificates', chains: [signLeaf(signer.authority, { ...good, ...changes }).pem] };
  };
  await expect(
    planFor(offer, undefined, Date.now()).carryOut({ keyType: 'ecdsa-p256', clock: systemClock, fetch }),
  ).rejects.toThrow(message);
});
