// Takes about 40 s.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openssl } from '../../test/support/openssl.ts';
import { type Ca, makeCa, makeKey, secretData, signCsr } from '../../test/support/pki.ts';
import { defer, eventually, handshake, PODTLS_NAMESPACE, sharedCluster } from '../support/index.ts';
import { runScript, stepsOf } from '../support/manual-steps.ts';
import { classBecomes, example, issuerMay, RIGHTS } from './support/class-setup.ts';

const PEER = readFileSync(new URL('support/mutual-tls-peer.cjs', import.meta.url), 'utf8');

test('a class moves from its managed CA to an imported one, and no handshake fails', async () => {
  const cluster = await sharedCluster();
  const own = cluster.in(PODTLS_NAMESPACE);
  const corp = example('imported-ca');
  const putClass = (spec: object) => cluster.apply({ ...corp, spec: { ...corp.spec, ...spec } });
  const putCa = (ca: Ca, roots: string) =>
    own.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'corp-ca' },
      type: 'kubernetes.io/tls',
      data: secretData(ca, roots),
    });
  defer(async () => {
    await cluster.delete('CredentialClass', 'corp');
    await own.delete('ConfigMap', 'corp-roots');
    for (const name of ['corp-ca', 'podtls-ca-corp', 'podtls-imported-corp']) await own.delete('Secret', name);
  });
  const root = makeCa('Corp root', { key: makeKey('rsa2048') });
  const corpCa = makeCa('Corp', { parent: root });
  const legacy = makeCa('Legacy');

  const managed = { source: { managedCA: {} } };
  await putClass(managed);
  const ns = await cluster.namespace({ labels: { pki: 'corp' } });
  const managedRoot = await ns.trust('class.corp.crt');
  const annotations = { 'podtls.io/class': 'corp', 'podtls.io/lifetime': '30s' };
  await ns.createPod({ name: 'server', annotations, command: ['node', '-e', PEER] });
  const [host = ''] = await ns.podIPs('server');
  await eventually(async () => expect(await ns.logs('server')).toContain('listening'));
  await ns.startPod({ name: 'client', annotations, command: ['node', '-e', PEER, host] });
  const outcomes = async () => (await ns.logs('client')).trim().split('\n');
  await eventually(async () => expect((await outcomes())[0]).toMatch(/^server: podtls/));
  const podsTrust = (bundle: string) =>
    eventually(async () => {
      for (const name of ['server', 'client']) expect(await ns.readFile(name, '/var/run/podtls/ca.crt')).toBe(bundle);
    });

  const trust = { additionalTrust: [{ configMapName: 'corp-roots', key: 'ca.crt' }] };
  const { script } = stepsOf('guides/own-ca').find((step) => step.script.includes('both.crt'));
  const trustBoth = `printf %s "$ROOTS" > new-root.crt\n${script.replace('-n shop', `-n ${ns.name}`)}`;
  await runScript(cluster, trustBoth, { ROOTS: root.cert + legacy.cert });
  await podsTrust(managedRoot + root.cert + legacy.cert);

  await putCa(corpCa, root.cert);
  await putClass(trust);
  // Meanwhile, a client of the CA that podtls takes over from is still let in.
  const key = makeKey();
  const csr = openssl(['req', '-new', '-key', 'key', '-subj', '/CN=old-client'], { key });
  const oldClient = {
    ca: managedRoot + root.cert,
    identity: key + signCsr(legacy, csr),
    args: ['-ign_eof'],
  };
  await handshake(cluster, { host, port: 8443, ...oldClient });
  await eventually(async () => expect(await ns.logs('server')).toContain('Legacy'));
  await eventually(async () => expect((await outcomes()).at(-1)).toBe('server: Corp, client: Corp'));

  await cluster.patch('CredentialClass', 'corp', { spec: { additionalTrust: null } });
  await podsTrust(root.cert);
  await eventually(async () => expect(await ns.trust('class.corp.crt')).toBe(root.cert));

  await putCa({ ...corpCa, key: legacy.key }, root.cert);
  expect(await classBecomes(cluster, 'corp', 'CAInvalid')).toMatch(/does not match.*last good CA still signs/);
  await ns.startPod({ name: 'late', annotations });
  const identity = await ns.readFile('late', '/var/run/podtls/tls-combined.pem');
  expect((await handshake(cluster, { host, port: 8443, ca: root.cert, identity })).issuer).toContain('CN=Corp');
  expect((await outcomes()).filter((line) => !line.startsWith('server:'))).toEqual([]);
});

test('the issuer has no right to an external signer until one is enabled', async () => {
  const cluster = await sharedCluster();
  for (const right of [RIGHTS.createCsr, RIGHTS.approve('example.com/pods'), RIGHTS.askCertManager(PODTLS_NAMESPACE)])
    expect(await issuerMay(cluster, right)).toBe(false);
});
