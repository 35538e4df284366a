/** Whom `proxy-clients` admits, with certificates from the real issuer and from OpenSSL. */
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { CLASSES, CONFIG_MAPS } from '../../../kube/resources.ts';
import { IMPORTED, startAdmin, TRUST } from '../../issuer/sources/support.ts';
import { openssl } from '../../support/openssl.ts';
import { makeCa, makeKey, signCsr } from '../../support/pki.ts';
import { eventually } from '../../support/rig.ts';
import { echo, startProxyPod } from './support.ts';

const root = makeCa('Root');
const LONG = 'a'.repeat(70);
const CLIENTS = `monitoring/prometheus, monitoring/${LONG}, ops/*`;

async function start(spec = {}, prepare = (_admin) => {}) {
  const admin = await startAdmin();
  for (const name of ['monitoring', 'ops', 'rival']) admin.putNamespace(name);
  prepare(admin);
  admin.putClass('own', spec);
  await admin.condition('Ready');
  const proxy = await startProxyPod(admin, { class: 'own', 'proxy-clients': CLIENTS });
  let count = 0;
  return {
    admin,
    proxy,
    /** The key and chain of a new pod that runs as `NAMESPACE/SERVICEACCOUNT`. */
    async client(identity, annotations = {}, name = `client-${count++}`) {
      const [namespace, serviceAccountName] = identity.split('/');
      const pod = await admin.ownPod({ name, namespace, annotations, spec: { serviceAccountName } });
      await pod.stopSidecar();
      return (
        pod.read(annotations.hosts ? 'a/tls.key' : 'tls.key') + pod.read(annotations.hosts ? 'a/tls.crt' : 'tls.crt')
      );
    },
    admits: async (pem, options?) => (await echo(await proxy.dial({ cert: pem, key: pem, ...options }))) === 'ping',
  };
}

/** Every name that the real Prometheus has, from another CA. */
function lookalike(ca) {
  const key = makeKey();
  const names = 'URI:spiffe://cluster.local/ns/monitoring/sa/prometheus,DNS:10-0-0-7.monitoring.pod.cluster.local';
  const request = [
    'req',
    '-new',
    '-key',
    'key',
    '-subj',
    '/CN=monitoring\\/prometheus',
    '-addext',
    `subjectAltName=${names}`,
  ];
  return key + signCsr(ca, openssl(request, { key })) + ca.cert;
}

test('only the listed pods are admitted, with the default names or with spiffe', async () => {
  const { client, admits, proxy } = await start();
  expect(await admits(undefined)).toBe(false);
  await eventually(() => expect(proxy.lines.at(-1)).toMatchObject({ reason: 'the client sent no certificate' }));
  const expected = {
    'monitoring/prometheus': true,
    [`monitoring/${LONG}`]: true,
    'ops/anyone': true,
    'monitoring/prometheus-2': false,
    [`monitoring/${LONG}b`]: false,
    'rival/prometheus': false,
    'shop/default': false,
  };
  for (const names of ['pod, services', 'spiffe']) {
    for (const [identity, admitted] of Object.entries(expected))
      expect(await admits(await client(identity, { names })), `${identity} with ${names}`).toBe(admitted);
  }
  const pem = await client('ops/anyone');
  expect(await admits(pem, { maxVersion: 'TLSv1.2' })).toBe(true);
  expect(await admits(await client('ops/anyone', { usages: 'server' }))).toBe(false);
  expect(await admits(await client('ops/anyone', { class: 'default' }))).toBe(false);
});

test('a resumed session is judged like a new one', async () => {
  const { client, proxy } = await start();
  const pem = await client('ops/anyone');
  const [session] = await once(await proxy.dial({ cert: pem, key: pem }), 'session');
  const resumed = await proxy.dial({ session });
  expect([resumed.isSessionReused(), await echo(resumed)]).toEqual([true, 'ping']);
});

test('a common name that an editor chose counts for nothing, even after the class is fixed', async () => {
  const { admin, client, admits } = await start({ commonName: '{pod}/{serviceAccount}' });
  const posing = await client('rival/prometheus', {}, 'monitoring');
  expect(await admits(posing)).toBe(false);
  expect(await admits(await client('monitoring/prometheus', {}, 'monitoring'))).toBe(false);
  expect(await admits(await client('monitoring/prometheus', { names: 'spiffe' }))).toBe(true);
  expect(await admits(await client('ops/anyone'))).toBe(true);

  admin.putClass('own', {});
  await eventually(async () => expect(await admits(await client('monitoring/prometheus'))).toBe(true));
  expect(await admits(posing)).toBe(false);
});

test('a host name that an editor chose counts for nothing', async () => {
  const allow = { names: ['pod', 'services', 'dns', 'hosts'], dnsPatterns: ['**'] };
  const { admin, client, admits } = await start({ allow, commonName: 'ops/{pod}' });
  const chosen = 'dns=a.ops.svc.example.com, dns=a.ops.pod.cluster.local.example.com, dns=a.ops.pod.xcluster.local';
  expect(await admits(await client('rival/default', { names: chosen }))).toBe(false);
  admin.cluster.put(CONFIG_MAPS, { metadata: { namespace: 'rival', name: 'fleet' }, data: { a: chosen } });
  expect(await admits(await client('rival/default', { hosts: 'fleet' }))).toBe(false);
});

test('a root of additionalTrust vouches for nobody', async () => {
  const { admits, client, proxy } = await start(TRUST, (admin) => admin.putRoots(root.cert));
  expect(await admits(lookalike(root))).toBe(false);
  await eventually(() => expect(proxy.lines.at(-1).reason).toMatch(/CN=Root.*is not the class's own CA/));
  expect(await admits(await client('monitoring/prometheus'))).toBe(true);
});

test("under an imported root only the class's CA vouches, and the one that it has just replaced", async () => {
  const [first, second, sibling] = ['First', 'Second', 'First'].map((name) => makeCa(name, { parent: root }));
  const { admin, admits, client } = await start(IMPORTED, (each) => each.putCa(first, root.cert));
  const before = await client('monitoring/prometheus');
  expect(await admits(before)).toBe(true);
  for (const other of [root, sibling, second]) expect(await admits(lookalike(other))).toBe(false);

  admin.putCa(second, root.cert);
  await eventually(async () => expect(await admits(lookalike(second))).toBe(true));
  expect(await admits(await client('monitoring/prometheus'))).toBe(true);
  expect(await admits(before)).toBe(true);
});

test("an admitted client's connection ends when its root is distrusted", async () => {
  const { admin, client, proxy } = await start();
  const pem = await client('ops/anyone');
  const open = await proxy.dial({ cert: pem, key: pem });
  expect(await echo(open)).toBe('ping');
  const [stored] = admin.cluster.list(CLASSES, { name: 'own' });
  const annotations = { 'podtls.io/distrust': stored.status.ca.roots[0].id };
  admin.cluster.put(CLASSES, { ...stored, metadata: { ...stored.metadata, annotations } });
  await eventually(async () => expect(await echo(open)).toBeUndefined());
  await eventually(() => expect(proxy.lines.map(({ reason }) => reason).join()).toMatch(/is no longer trusted/));
});

test.each([
  [
    { source: { certManager: { issuerRef: { name: 'corp' } } } },
    'OptionNotSupported',
    /others may ask its external signer/,
  ],
  [{ usages: ['client'] }, 'UsageNotAllowed', /a proxy needs the usage server/],
])('a class with %j refuses the pod', async (spec, reason, message) => {
  const admin = await startAdmin({ settings: { certManager: true } });
  admin.putClass('own', spec);
  await admin.ownPod({ annotations: { proxy: '8443:8080', 'proxy-clients': 'ops/*' }, wait: false });
  expect(await admin.event(reason)).toMatch(message);
});
