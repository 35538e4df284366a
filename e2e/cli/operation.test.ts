// Takes about 80 s. The tests share their pods, and run in order: the last one replaces the CA.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { mutualServer, nginx, RELOADS_ON_HUP } from '../health/support/workloads.ts';
import { busyboxImage, deployment, eventually, handshake, isReady, pod, sharedCluster } from '../support/index.ts';
import { installedCommand } from '../support/installed-command.ts';
import { managedClass } from '../support/managed-class.ts';
import { runScript, stepsOf } from '../support/manual-steps.ts';
import { userWho } from '../support/rights.ts';
import { afterTab } from '../support/shells.ts';
import { standInFor } from '../support/stand-in-images.ts';
import { healthOf } from '../support/verdict.ts';

let world: Awaited<ReturnType<typeof setUp>>;

async function setUp() {
  const cluster = await sharedCluster();
  const { ns, name: className, podtls: run } = await managedClass(cluster, 'operation', '1h');
  const ofClass = (annotations = {}) => ({ 'podtls.io/class': className, ...annotations });
  const [busybox, nginxImage] = [await cluster.load(busyboxImage()), await cluster.load(standInFor('nginx'))];

  const web = { ...nginx(ofClass({ 'podtls.io/reload': 'signal:HUP:nginx' })), name: 'web', image: nginxImage };
  await ns.create(deployment(pod(web), 2));
  await ns.createPod({ ...mutualServer(ofClass({ 'podtls.io/on-trust-change': 'watched' })), image: undefined });
  const deaf = ofClass({ 'podtls.io/reload': 'signal:HUP:bash', 'podtls.io/verify-grace': '2s' });
  await ns.createPod({ name: 'deaf', command: ['sh', '-c', RELOADS_ON_HUP], annotations: deaf });
  await ns.createPod({ name: 'once', annotations: ofClass({ 'podtls.io/mode': 'once' }) });
  const typo = deployment(pod({ name: 'typo', image: busybox, annotations: { 'podtls.io/lifetme': '1h' } }));
  await ns.create({ ...typo, metadata: { name: 'typo', annotations: { 'podtls.io/class': className } } });
  await ns.create({ ...typo, kind: 'StatefulSet' });

  const users = {
    lister: await userWho(ns, 'list'),
    patcher: await userWho(ns, 'patch'),
    both: await userWho(ns, 'list', 'patch'),
  };
  await eventually(
    async () => expect((await ns.list('Pod')).filter((each) => isReady(each) && healthOf(each))).toHaveLength(5),
    { timeout: 180_000 },
  );

  /** As the administrator without `user`. */
  async function podtls(user: string | undefined, ...args: string[]) {
    const outcome = await run(...args, '-n', ns.name, ...(user ? ['--as', user] : []));
    return { ...outcome, json: () => JSON.parse(outcome.stdout || outcome.stderr) };
  }
  const webPods = (await ns.list('Pod', { labelSelector: 'app=web' })).map(({ metadata, status }) => ({
    name: metadata.name,
    ip: status.podIP,
  }));
  const ca = await ns.trust(`class.${className}.crt`);
  const served = ({ ip }) => handshake(cluster, { host: ip, port: 8443, ca });
  return { cluster, ns, className, ...users, podtls, webPods, served, env: installedCommand() };
}

/** The rehearsal may come at any moment, so the app may serve an even newer certificate than the command has named. */
function expectRenewed(before: X509Certificate, after: X509Certificate, named: { serial: string; notAfter: string }) {
  expect([named.serial, after.serialNumber]).not.toContain(before.serialNumber);
  expect(Date.parse(after.validTo)).toBeGreaterThanOrEqual(Date.parse(named.notAfter));
}

beforeAll(async () => {
  world = await setUp();
});

test('renew --wait, with only the right to patch the pod, ends when nginx serves the new certificate', async () => {
  const { podtls, patcher, lister, webPods, served } = world;
  const [web] = webPods;
  const before = await served(web);
  const { code, stdout, stderr } = await podtls(patcher, 'renew', web.name, '--wait');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const steps = [...stdout.matchAll(/^\S+ (\w+):/gm)].map(([, step]) => step);
  expect(steps.toSorted()).toEqual(['issued', 'read', 'reloaded', 'served', 'written']);
  const [, serial, notAfter] = /serial (\w+), valid until (\S+)/.exec(stdout) ?? [];
  expectRenewed(before, await served(web), { serial, notAfter });
  expect(await podtls(lister, 'renew', 'deploy/web')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('cannot patch'),
  });
});

test('renew takes a workload with no right to read it, and kubectl can ask too', async () => {
  const { ns, podtls, both, webPods, served } = world;
  const before = await Promise.all(webPods.map(served));
  const outcome = await podtls(both, 'renew', 'deploy/web', '--wait', '-o', 'json');
  const after = await Promise.all(webPods.map(served));
  expect(outcome.json().items).toMatchObject(webPods.map(({ name }) => ({ pod: name, result: 'Renewed' })));
  for (const [index, item] of outcome.json().items.entries()) expectRenewed(before[index], after[index], item);
  expect(outcome.code).toBe(0);

  await ns.kubectl('annotate', '--overwrite', 'pod', webPods[0].name, 'podtls.io/renew=again');
  await eventually(async () => expect((await served(webPods[0])).serialNumber).not.toBe(after[0].serialNumber), {
    timeout: 20_000,
  });
});

test('renew --wait fails for an app that is never told, and for mode: once', async () => {
  const { podtls, both } = world;
  const { code, stderr } = await podtls(both, 'renew', '-l', 'app in (deaf, once, server)', '--wait');
  expect(stderr.trimEnd().split('\n')).toEqual([
    expect.stringMatching(/^error: pod\/deaf: .*no process named bash is running \(the pod runs .*\bsh\b/),
    expect.stringMatching(/^error: pod\/once: with podtls.io\/mode: once/),
  ]);
  expect(code).toBe(1);
});

test('list, with only the right to list pods, agrees with the files and finds what is unhealthy', async () => {
  const { ns, className, podtls, lister, patcher, webPods } = world;
  const { items } = (
    await podtls(lister, 'list', '--class', className, '--expiring-within', '61m', '-o', 'json')
  ).json();
  expect(items.map((row) => [row.pod, row.healthy])).toEqual([
    ['deaf', false],
    ['once', true],
    ['server', true],
    ...webPods.map(({ name }) => [name, true]),
  ]);
  const { serialNumber, validTo } = new X509Certificate(await ns.readFile('once', '/var/run/podtls/tls.crt'));
  expect(items[1]).toMatchObject({ namespace: ns.name, credential: 'default', class: className, serial: serialNumber });
  expect(Date.parse(items[1].notAfter)).toBe(Date.parse(validTo));

  const unhealthy = await podtls(lister, 'list', '--unhealthy', '-l', 'app!=web');
  expect(unhealthy.stdout).toMatch(/^POD .*\ndeaf .* old\(\w+\) +current +False +ReloadFailed\n$/);
  expect(await podtls(lister, 'list', '-l', 'app==(')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('the selector is wrong'),
  });
  expect(await podtls(patcher, 'list')).toMatchObject({ code: 3, stdout: '' });
});

test('explain takes workloads, and says why admission refuses their pods', async () => {
  const { podtls, lister, webPods } = world;
  const web = await podtls(lister, 'explain', 'deploy/web', '-o', 'json');
  const credentials = [{ reload: 'signal:HUP:nginx', serial: expect.stringMatching(/^[0-9A-F]+$/) }];
  expect(web.json().pods).toMatchObject(webPods.map(({ name }) => ({ pod: name, state: 'Ready', credentials })));
  expect(web.code).toBe(0);

  const refused = {
    reason: 'FailedCreate',
    message: expect.stringMatching(/^a pod cannot be created: annotation podtls.io\/lifetme is unknown/),
  };
  const problemsOf = async (target: string) =>
    (await podtls(undefined, 'explain', target, '-o', 'json')).json().problems;
  expect(await problemsOf('deploy/typo')).toMatchObject([refused, { reason: 'AnnotationOnWorkload' }]);
  expect(await problemsOf('sts/typo')).toMatchObject([refused]);
});

test.for(['bash', 'zsh', 'fish'] as const)('%s completes the command, also as a plug-in of kubectl', async (shell) => {
  const { cluster, ns, lister, env } = world;
  const asLister = `--as ${lister} -n ${ns.name}`;
  const expected = {
    'podtls list --output=w': 'podtls list --output=wide',
    'podtls inject -f package-l': 'podtls inject -f package-lock.json',
    [`podtls ${asLister} renew se`]: `podtls ${asLister} renew server`,
    'kubectl podtls ca ro': 'kubectl podtls ca rotate',
  };
  expect(await afterTab(cluster, shell, Object.keys(expected), env)).toEqual(Object.values(expected));
});

test('the runbook for a leaked key gives the pod a new one, and ends with a server that refuses the old', async () => {
  const { cluster, ns, className, webPods, served, env } = world;
  const [web] = webPods;
  const leaked = await ns.readFile(web.name, '/var/run/podtls/tls-combined.pem');
  const { serialNumber } = new X509Certificate(leaked);
  const [serverIP] = await ns.podIPs('server');
  async function verdictOnLeakedKey() {
    const ca = await ns.readFile('server', '/var/run/podtls/ca.crt');
    await cluster.network.request(`https://${serverIP}:8443/`, { ca, cert: leaked, key: leaked });
    return (await ns.logs('server')).trimEnd().split('\n').at(-1);
  }
  const variables = { ...env, NAMESPACE: ns.name, POD: web.name, CLASS: className };
  const steps = stepsOf('guides/leaked-key').map(
    ({ script }) =>
      () =>
        runScript(cluster, script, variables),
  );
  expect(steps).toHaveLength(5);
  const [note, renew, remove, distrust, check] = steps;

  expect(await note()).toMatch(new RegExp(`Class +${className}.*Names .*${web.ip}.*Serial .*Expires`, 's'));
  await renew();
  expect((await served(web)).serialNumber).not.toBe(serialNumber);
  await remove();
  await eventually(async () => expect(await verdictOnLeakedKey()).toBe(`accepted ${serialNumber}`));

  await distrust();
  await eventually(async () => expect(await verdictOnLeakedKey()).toMatch(/^(UNABLE_TO_|CERT_SIGNATURE_FAILURE)/));
  await eventually(
    async () => expect(await check()).toMatch(/ deaf .* behind +False .*\n(.*\n)*.* server .* current +current +True /),
    { interval: 1000, timeout: 120_000 },
  );
});
