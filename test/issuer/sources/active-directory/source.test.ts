/** The real issuer and sidecars, with a directory in memory and a clock that runs fast. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { activeDirectoryOver } from '../../../../issuer/sources/active-directory/active-directory.ts';
import { writeKeytab } from '../../../../issuer/sources/active-directory/keytab.ts';
import { SOURCES } from '../../../../issuer/sources/table.ts';
import { CLASSES, NODES, SECRETS } from '../../../../kube/resources.ts';
import { systemClock } from '../../../../shared/process/clock.ts';
import { base64, makeCa } from '../../../support/pki.ts';
import { eventually, testClock } from '../../../support/rig.ts';
import { startAdmin } from '../support.ts';
import { PASSWORD, standInDirectory } from './stand-in-directory.ts';

const WEB = 'HTTP/web.shop.svc@EXAMPLE.COM';
const KVNO = 'msDS-KeyVersionNumber';
const SOURCE = {
  realm: 'example.com',
  kdc: 'dc1',
  ldapServer: 'ldaps://dc1/',
  caConfigMap: 'roots',
  bindSecret: 'bind',
  organizationalUnit: 'OU=podtls,DC=example,DC=com',
};
const ROTATION = { period: '40s', lead: '16s', ticketLifetime: '10s' };
const root = makeCa('Root');

const fastClock = () => testClock({ speed: 8 });

async function start({ clock = systemClock, password = PASSWORD, ...source } = {}) {
  const directory = standInDirectory();
  const original = SOURCES.activeDirectory;
  onTestFinished(() => void Object.assign(SOURCES, { activeDirectory: original }));
  SOURCES.activeDirectory = activeDirectoryOver(directory.dial);
  const admin = await startAdmin({ clock });
  const { cluster, namespace } = admin;
  const putPassword = (text) =>
    cluster.put(SECRETS, {
      metadata: { namespace, name: 'bind' },
      data: { username: base64('podtls'), password: base64(text) },
    });
  putPassword(password);
  admin.putRoots(root.cert);
  admin.putClass('own', { source: { activeDirectory: { ...SOURCE, ...source } } });
  admin.putService('web');
  const keytabOf = (pod) => readFileSync(join(pod.directory(), 'keytab'));
  /** Whether the pod has the key that the directory has now, under this version. */
  const holds = async (pod, kvno = directory.of(WEB)[KVNO], { unicodePwd } = directory.of(WEB)) => {
    const password = unicodePwd.toString('utf16le').slice(1, -1);
    // The last record's key and version.
    return keytabOf(pod).includes((await writeKeytab([{ principal: WEB, password, kvno, time: 0 }])).subarray(-20));
  };
  return {
    ...admin,
    directory,
    putPassword,
    keytabOf,
    holds,
    replica: () => startAdmin({ cluster, clock }),
    status: () => cluster.list(CLASSES, { name: 'own' })[0].status,
  };
}

const webPod = (admin, name, options = {}) => admin.ownPod({ name, labels: { app: 'web' }, ...options });

test('a keytab is recorded in the audit log, with its principals', async () => {
  const admin = await start();
  await webPod(admin, 'a');
  expect(admin.log().filter(({ audit }) => audit)).toMatchObject([
    { pod: 'a', class: 'own', principals: expect.arrayContaining([WEB]) },
  ]);
});

test('two replicas that race make one account, and reset it once: after pods have the next key', async () => {
  const first = await start({ clock: fastClock(), rotation: ROTATION });
  const { directory, holds, keytabOf } = first;
  const second = await first.replica();
  // Each write waits for the other replica's, so that both act on what they read before.
  directory.step = (operation) => systemClock.sleep(['add', 'modify'].includes(operation) ? 150 : 0);
  const pods = await Promise.all([webPod(first, 'a'), webPod(second, 'b')]);
  expect(directory.entries.size).toBe(2);
  for (const pod of pods) expect(await holds(pod, 2)).toBe(true);

  const old = { ...directory.of(WEB) };
  let beforeReset = [];
  const { step } = directory;
  directory.step = (operation) => {
    if (directory.of(WEB)[KVNO] === 2) beforeReset = pods.map(keytabOf);
    return step(operation);
  };
  for (const pod of pods) await eventually(async () => expect(await holds(pod, 3)).toBe(true));
  const password = directory.of(WEB).unicodePwd.toString('utf16le').slice(1, -1);
  const next = (await writeKeytab([{ principal: WEB, password, kvno: 0, time: 0 }])).subarray(2);
  expect(beforeReset.map((keytab) => keytab.includes(next))).toEqual([true, true]);
  for (const pod of pods) expect(await holds(pod, 2, old)).toBe(true);

  for (const pod of pods) await eventually(async () => expect(await holds(pod, 2, old)).toBe(false));
  expect(directory.of(WEB)[KVNO]).toBe(3);
  const logs = JSON.stringify([first.log(), second.log()]);
  for (const secret of [PASSWORD, 'Aa1-']) expect(logs).not.toContain(secret);
});

test('a connection lost before or after any step leaves accounts that work', async () => {
  const admin = await start({ clock: fastClock(), rotation: ROTATION });
  const { directory, holds } = admin;
  // Of each kind of write: one is lost on its way there, and one on its way back.
  const failing = { add: [1, 3], modify: [1, 3] };
  const counts = { add: 0, modify: 0 };
  directory.step = async (operation) => {
    if (failing[operation]?.includes(++counts[operation])) throw new Error('Connection closed');
  };
  const pod = await webPod(admin, 'web');
  expect(await holds(pod, 2)).toBe(true);
  await eventually(async () => expect(await holds(pod, 3)).toBe(true));
  await eventually(() => expect([...directory.entries.values()].map((entry) => entry[KVNO])).toEqual([3, 3]));
  expect(counts).toEqual({ add: 5, modify: 5 });
});

test('an issuer that dies right after a reset is followed by one that tells the pods', async () => {
  const first = await start({ clock: fastClock(), rotation: ROTATION });
  const { directory, holds } = first;
  const pod = await webPod(first, 'web');
  directory.step = async (operation) => {
    if (operation === 'modify' && directory.of(WEB)[KVNO] === 3) await new Promise(() => {});
  };
  await eventually(() => expect(directory.of(WEB)[KVNO]).toBe(3));
  expect([await holds(pod, 0), await holds(pod, 3)]).toEqual([true, false]);
  directory.step = async () => {};
  await first.replica();
  await eventually(async () => expect(await holds(pod, 3)).toBe(true));
});

test('an account that an admin resets or deletes gets a key that no earlier keytab has', async () => {
  const admin = await start({ clock: fastClock(), rotation: { lead: '16s' } });
  const { directory, holds } = admin;
  const pod = await webPod(admin, 'web');
  const original = { ...directory.of(WEB) };
  Object.assign(directory.of(WEB), { [KVNO]: 3, unicodePwd: Buffer.from('"by hand"', 'utf16le') });
  await eventually(async () => expect(await holds(pod, 4)).toBe(true));
  expect([await holds(pod, 4, original), await holds(pod, 3, original)]).toEqual([false, false]);

  directory.entries.delete(original.dn);
  await eventually(async () => expect(await holds(pod, 2)).toBe(true));
  expect(await holds(pod, 2, original)).toBe(false);
});

test("an account that is not the class's is neither handed out nor reset, even with a copied mark", async () => {
  const admin = await start({ clock: fastClock(), rotation: ROTATION });
  const { directory, event, putService, putClass, ownPod, startPod } = admin;
  await webPod(admin, 'web');
  const principal = 'HTTP/db.shop.svc.cluster.local@EXAMPLE.COM';
  const copy = {
    ...directory.of(WEB),
    dn: `CN=copy,${SOURCE.organizationalUnit}`,
    sAMAccountName: 'copy',
    servicePrincipalName: 'http/DB.shop.svc.cluster.local',
    userPrincipalName: principal,
  };
  directory.entries.set(copy.dn, { ...copy });
  putService('db', { selector: { app: 'db' } });
  await ownPod({ name: 'db', wait: false });
  expect(await event('KerberosFailed', 'db')).toContain(`${principal} is taken by the account "CN=copy,`);

  putClass('rival', { source: { activeDirectory: SOURCE } });
  await startPod({ name: 'rival', labels: { app: 'web' }, annotations: { class: 'rival' }, wait: false });
  expect(await event('KerberosFailed', 'rival')).toContain('is not one of class rival');
  await eventually(() => expect(directory.of(WEB)[KVNO]).toBe(3));
  expect(directory.of(principal)).toEqual(copy);
});

test('an account that may not be reset is named, and the others rotate', async () => {
  const admin = await start({ clock: fastClock(), rotation: ROTATION });
  const { directory, holds, status } = admin;
  const pod = await webPod(admin, 'web');
  [...directory.entries.values()][0].isProtected = true;
  await eventually(async () => expect(await holds(pod, 3)).toBe(true));
  await eventually(() => expect(status().conditions[1].message).toMatch(/old key: 1\..*lacks a right/));
  expect(status().conditions[0].status).toBe('True');
});

test('the accounts of a pod that has gone are listed, and stay in the directory', async () => {
  const admin = await start({ clock: fastClock(), rotation: { lead: '16s' } });
  admin.putService('db', { selector: { app: 'db' } });
  await admin.ownPod({ name: 'db' });
  await (await webPod(admin, 'web')).remove();
  await eventually(() => expect(admin.status().accounts).toMatchObject({ total: 4, unusedTotal: 2 }));
  expect(admin.status().accounts.unused.map(({ principal }) => principal)).toEqual([
    'HTTP/web.shop.svc.cluster.local@EXAMPLE.COM',
    WEB,
  ]);
  expect(admin.directory.entries.size).toBe(4);
});

test('a wrong password is tried once by a crowd of pods, and again when its Secret changes', async () => {
  const admin = await start({ password: `${PASSWORD} ` });
  const pods = await Promise.all(['a', 'b', 'c'].map((name) => webPod(admin, name, { wait: false })));
  for (const name of ['a', 'b', 'c'])
    expect(await admin.event('KerberosFailed', name)).toMatch(/refused the username or password.*ends with a space/);
  expect(admin.directory.binds).toBe(1);
  admin.putPassword(`${PASSWORD}\r\n`);
  await admin.condition('Ready');
  await eventually(async () => expect(await admin.holds(pods[0])).toBe(true));
});

test('one namespace can take neither all connections nor all accounts', async () => {
  const admin = await start({ maxAccountsPerNamespace: 2 });
  const { directory } = admin;
  await admin.condition('Ready');
  const stuck = [];
  directory.step = async (operation) => operation === 'search' && (await new Promise((resolve) => stuck.push(resolve)));
  for (let n = 0; n < 8; n++) await webPod(admin, `busy-${n}`, { wait: false });
  await eventually(() => expect(stuck).toHaveLength(2));
  directory.step = async () => {};
  admin.putNamespace('bank');
  await admin.ownPod({ namespace: 'bank', annotations: { names: 'pod' }, spec: { hostname: 'a', subdomain: 'b' } });
  expect([stuck.length, directory.of(WEB)]).toEqual([2, undefined]);

  for (const resume of stuck) resume();
  await eventually(() => expect(directory.entries.size).toBe(4));
  admin.putService('db', { selector: { app: 'db' } });
  await admin.ownPod({ name: 'db', wait: false });
  expect(await admin.event('KerberosFailed', 'db')).toContain('the namespace shop has its limit of 2 accounts');
});

test('a damaged seed is never replaced', async () => {
  const { cluster, namespace, condition } = await start();
  await condition('Ready');
  const [secret] = cluster.list(SECRETS, { name: 'podtls-directory-own' });
  const data = { ...secret.data, seed: base64('short') };
  cluster.put(SECRETS, { metadata: { namespace, name: 'podtls-directory-own' }, data });
  expect((await condition('SourceUnavailable')).message).toContain('restore it from a backup');
  expect(cluster.list(SECRETS, { name: 'podtls-directory-own' })[0].data).toEqual(data);
});

test('host is made before its alias HTTP, and a name that has the alias already gets the fix', async () => {
  const admin = await start();
  const allow = { names: ['pod', 'services'], kerberosServices: ['HTTP', 'host'] };
  admin.putClass('own', { allow, source: { activeDirectory: SOURCE } });
  admin.cluster.put(NODES, { metadata: { name: 'node-1' }, status: { addresses: [] } });
  const annotations = { 'kerberos-services': 'HTTP,host' };
  const pod = await webPod(admin, 'both', { annotations });
  expect(await admin.holds(pod)).toBe(true);
  expect(admin.keytabOf(pod).includes('host')).toBe(true);

  admin.putService('old', { selector: { app: 'old' } });
  await admin.ownPod({ name: 'old' });
  await admin.ownPod({ name: 'new', labels: { app: 'old' }, annotations, wait: false });
  expect(await admin.event('KerberosFailed', 'new')).toMatch(
    /add host\/old.shop.svc.*such as HTTP\/old.shop.svc[.\w]*: delete/,
  );
});
