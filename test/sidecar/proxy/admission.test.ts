/** How long an admitted connection stays, and what the app is told about its client. */
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { openssl } from '../../support/openssl.ts';
import { DAY, makeCa, makeKey, signCsr } from '../../support/pki.ts';
import { eventually } from '../../support/rig.ts';
import { startProxy } from './alone.ts';
import { echo, startApp } from './support.ts';

const HOUR_MS = 3_600_000;
const root = makeCa('Root');
const otherRoot = makeCa('Other');
const issuing = makeCa('Issuing', { parent: root });

function clientOf(ca, commonName = 'ops\\/web', terms = {}) {
  const key = makeKey();
  const names = ['-subj', `/CN=${commonName}`, '-addext', 'subjectAltName=DNS:10-0-0-7.ops.pod.cluster.local'];
  return { key, cert: signCsr(ca, openssl(['req', '-new', '-key', 'key', ...names], { key }), terms) + ca.cert };
}

async function start({ signers, trust = signers, clients = [{ namespace: 'ops' }], route, serve }) {
  const proxy = await startProxy(await startApp(serve), { trust, route, sweepMs: 20, config: () => ({ clients }) });
  const rules = { signers, clusterDomain: 'cluster.local', trustDomain: 'cluster.local', commonNames: true };
  const useRules = (changes) =>
    proxy.proxy.offered({ grant: { kind: 'certificates', clientRules: { ...rules, ...changes } } });
  useRules({});
  return { ...proxy, useRules };
}

test('a connection outlives its certificate by an hour', async () => {
  const proxy = await start({ signers: root.cert });
  const [short, long] = [await proxy.dial(clientOf(root)), await proxy.dial(clientOf(root, undefined, { to: 7200 }))];
  expect([await echo(short), await echo(long)]).toEqual(['ping', 'ping']);
  proxy.clock.advance(2 * HOUR_MS);
  await eventually(async () => expect(await echo(short)).toBeUndefined());
  expect(await echo(long)).toBe('ping');
});

test("a connection ends when an imported CA's root leaves the bundle, and not when another root does", async () => {
  const spare = makeCa('Spare');
  const proxy = await start({ signers: issuing.cert, trust: root.cert + otherRoot.cert + spare.cert });
  const open = await proxy.dial(clientOf(issuing));
  expect(await echo(open)).toBe('ping');
  proxy.serve(root.cert + otherRoot.cert);
  expect(await echo(open)).toBe('ping');
  proxy.serve(otherRoot.cert);
  expect(await echo(open)).toBeUndefined();
});

test('a root that goes because it has expired ends no connection', async () => {
  const brief = makeCa('Brief', { to: 600 });
  const proxy = await start({ signers: brief.cert + root.cert });
  const open = await proxy.dial(clientOf(brief, undefined, { to: DAY }));
  expect(await echo(open)).toBe('ping');
  proxy.clock.advance(600_000);
  proxy.useRules({ signers: root.cert });
  proxy.serve(root.cert);
  expect(await echo(open)).toBe('ping');
});

test("callers that a class's edit makes unrecognisable are a problem, and strangers are none", async () => {
  const proxy = await start({ signers: root.cert, clients: [{ namespace: 'ops', serviceAccount: 'web' }] });
  for (const stranger of [{}, clientOf(root, 'ops\\/other'), clientOf(otherRoot)])
    expect(await echo(await proxy.dial(stranger))).toBeUndefined();
  expect(proxy.proxy.problems()).toBeUndefined();

  proxy.useRules({ commonNames: false });
  expect(await echo(await proxy.dial(clientOf(root, 'web-0')))).toBeUndefined();
  expect(proxy.proxy.problems().clientsRefused).toMatch(/namespace ops are refused.*commonName.*Fix: add spiffe/);
  proxy.useRules({});
  expect(proxy.proxy.problems()).toBeUndefined();

  const serverOnly = clientOf(root, undefined, { extensions: { extendedKeyUsage: 'serverAuth' } });
  expect(await echo(await proxy.dial(serverOnly))).toBeUndefined();
  expect(proxy.proxy.problems().clientsRefused).toMatch(/lack the usage client/);
});

test.each([
  ['ops\\/web', true, 'ops/web'],
  ['ops\\/web', false, 'ops/*'],
  ['monitoring\\/prometheus', true, 'ops/*'],
])(
  'for the common name %s, if it counts (%s), the PROXY header has the identity %s',
  async (name, commonNames, identity) => {
    const proxy = await start({ signers: root.cert, route: { proxyProtocol: true } });
    proxy.useRules({ commonNames });
    const client = await proxy.dial({ ...clientOf(root, name), localAddress: '127.0.0.3' });
    const [header] = await once(client, 'data');
    expect(header.readUInt16BE(14)).toBe(header.length - 16);
    expect([[...header.subarray(16, 20)].join('.'), header.readUInt16BE(24)]).toEqual(['127.0.0.3', client.localPort]);
    expect(header.subarray(-3 - identity.length)).toEqual(
      Buffer.from([0xe0, 0, identity.length, ...Buffer.from(identity)]),
    );
  },
);
