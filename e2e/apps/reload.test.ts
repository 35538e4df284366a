// Takes about 100 s. The tests mostly wait for renewals, and so run together.
import { X509Certificate } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { applyObjects, exampleObjects, readyPodOf, sidecarMetric } from '../support/app-examples.ts';
import { expectStrangerRefused, HELLO } from '../support/example-clients.ts';
import {
  busyboxImage,
  deployment,
  eventually,
  handshake,
  isReady,
  PODTLS_NAMESPACE,
  pod,
  sharedCluster,
} from '../support/index.ts';

vi.setConfig({ maxConcurrency: 8 });

/** Leaves 13 s between a renewal and the old certificate's end, for a busy machine. */
const LIFETIME = '40s';
const SLOWLY = { timeout: 200_000, interval: 1000 };
const STALE = 'podtls_served_certificate_stale';
const RELOADS = 'podtls_reloads_total';

async function startExample(name) {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: name, podSecurity: 'baseline' });
  await applyObjects(ns, await exampleObjects(ns, name, LIFETIME));
  return { cluster, ns, ca: await ns.trust(), app: await readyPodOf(ns, name) };
}

/** Shakes hands until `count` certificates were served. One failed handshake fails the test. */
async function servedInTurn(cluster, target, count) {
  const serials = new Set<string>();
  let failure: unknown;
  await eventually(async () => {
    await handshake(cluster, target).then(
      ({ serialNumber }) => serials.add(serialNumber),
      (error) => (failure = error),
    );
    return failure !== undefined || serials.size >= count;
  }, SLOWLY);
  if (failure) throw failure;
  return [...serials];
}

/** A Node server on the pod's files, with `rest` as the remainder of its program. */
function nodeServer(rest) {
  const start = `const fs = require('fs');
    const files = () => { const pair = fs.readFileSync('/var/run/podtls/tls-combined.pem'); return { key: pair, cert: pair }; };
    const server = require('tls').createServer(files(), (socket) => socket.on('error', () => {}).resume()).listen(8443);
    const reload = () => server.setSecureContext(files());`;
  return ['node', '-e', `${start} ${rest}`];
}

const eventsOf = async (ns, name, reason) => (await ns.events(name)).filter((event) => event.reason === reason);

test.concurrent('nginx serves three certificates in turn through SIGHUP, each with its audit line', async () => {
  const { cluster, ns, ca, app } = await startExample('nginx');
  const serials = await servedInTurn(cluster, { host: app.ip, port: 8443, ca }, 3);
  expect(await sidecarMetric(ns, app.ip, RELOADS, 'success')).toBeGreaterThanOrEqual(2);

  const podtls = cluster.in(PODTLS_NAMESPACE);
  const logs = [await ns.logs(app.name, 'podtls')];
  for (const { metadata } of await podtls.list('Pod')) logs.push(await podtls.get('Pod', `${metadata.name}/log`));
  const text = logs.join('\n');
  expect(text).not.toMatch(/PRIVATE KEY|MIGHAgEAMB|eyJhbGciOi/);
  const audited = text.split('\n').filter((line) => line.includes('"audit":true') && line.includes(app.name));
  expect(audited.map((line) => JSON.parse(line).serial)).toEqual(expect.arrayContaining(serials));
});

test.concurrent('PostgreSQL starts on a 0400 key of its own user, and reloads it', async () => {
  const { cluster, ns, ca, app } = await startExample('postgresql');
  const inPod = (...argv) => ns.exec(app.name, argv, { container: 'postgresql' });
  expect(await inPod('stat', '-Lc', '%a %u', '/var/run/podtls/tls.key')).toBe('400 999\n');
  const files = 'sslrootcert=/var/run/podtls/ca.crt sslcert=/var/run/podtls/tls.crt sslkey=/var/run/podtls/tls.key';
  const login = `host=${app.ip} dbname=postgres user=${ns.name}/default sslmode=verify-full ${files}`;
  const whoAmI = () => inPod('psql', login, '-Atc', 'select current_user');
  expect(await eventually(whoAmI)).toBe(`${ns.name}/default\n`);

  await servedInTurn(cluster, { host: app.ip, port: 5432, ca, args: ['-starttls', 'postgres'] }, 2);
  expect(await eventually(whoAmI)).toBe(`${ns.name}/default\n`);

  await eventually(() => inPod('psql', login, '-c', 'create table if not exists kept ()'));

  // Pinned to a copy, it falls behind. Only a working handshake by the sidecar can find that out.
  await inPod('cp', '-Lp', '/var/run/podtls/tls-combined.pem', '/data/pinned.pem');
  const pin = ['ssl_cert_file', 'ssl_key_file'].flatMap((key) => [
    '-c',
    `alter system set ${key} = '/data/pinned.pem'`,
  ]);
  await eventually(() => inPod('psql', login, ...pin));
  await eventually(async () => expect(await sidecarMetric(ns, app.ip, STALE)).toBe(1), SLOWLY);

  // The claim outlives the pod.
  await inPod('rm', '/data/postgresql/postgresql.auto.conf');
  const { uid } = (await ns.get('Pod', app.name)).metadata;
  await ns.delete('Pod', app.name, { gracePeriodSeconds: 1 });
  await eventually(async () => expect((await ns.ready(app.name)).metadata.uid).not.toBe(uid), SLOWLY);
  const [ip] = await ns.podIPs(app.name);
  await eventually(() => inPod('psql', login.replace(app.ip, ip), '-c', 'select from kept'));
});

test.concurrent('a Node app reloads through the HTTP hook', async () => {
  const { cluster, ns, ca, app } = await startExample('node');
  const client = await ns.startPod({ name: 'client' });
  const identity = await ns.readFile(client.metadata.name, '/var/run/podtls/tls-combined.pem');
  await servedInTurn(cluster, { host: app.ip, port: 8443, ca, identity }, 2);
  const reply = await cluster.network.request(`https://node.${ns.name}.svc:8443`, {
    ca,
    cert: identity,
    key: identity,
  });
  expect(reply.text).toBe(`hello, ${ns.name}/default\n`);
  await expectStrangerRefused(ns, 'default', { ...HELLO, refusal: /error: 403/ }, [app.ip]);
  await eventually(async () => expect(await sidecarMetric(ns, app.ip, RELOADS, 'success')).toBeGreaterThan(0));
});

test.concurrent('Java completes a mutual handshake from the two stores', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'java', podSecurity: 'baseline' });
  const objects = await exampleObjects(ns, 'java');
  // The client comes last, to spare the test its back-off.
  await applyObjects(ns, objects.slice(0, -1));
  const server = await readyPodOf(ns, 'java');
  await applyObjects(ns, objects.slice(-1));
  await eventually(async () => (await ns.get('Job', 'java-client')).status.succeeded === 1, SLOWLY);
  expect(await ns.kubectl('logs', 'job/java-client', '-c', 'java')).toContain(`hello, CN=${ns.name}/default`);
  const listing = await ns.exec(server.name, ['ls', '/var/run/podtls/'], { container: 'java' });
  expect(listing).toBe('server.p12\ntruststore.p12\n');
  const command =
    'openssl s_client -quiet -connect "$HOST:8443" -cert tls.crt -key tls.key > said || true; cat said; grep hello said';
  await expectStrangerRefused(ns, 'default', { image: 'alpine/openssl', command, refusal: /refused: CN=/ }, [
    server.ip,
  ]);
});

test.concurrent('an app that watches its files serves three renewals in a row', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'watcher' });
  const command = nodeServer(`fs.watch('/var/run/podtls', (_, name) => name === '..data' && reload());`);
  const { status } = await ns.startPod({ command, annotations: { 'podtls.io/lifetime': '20s' } });
  const target = { host: status.podIP, port: 8443, ca: await ns.trust() };
  const serials = new Set();
  await eventually(async () => serials.add((await handshake(cluster, target)).serialNumber).size === 4, SLOWLY);
  expect(await sidecarMetric(ns, status.podIP, 'podtls_renewals_total', 'success')).toBeGreaterThanOrEqual(3);
});

test.concurrent('an app that does not reload is reported, and its notice retried, until it does', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'deaf' });
  // Until the test calls port 8080, it has no handler for the signal, which would kill it.
  const command = nodeServer(
    `require('http').createServer((_, response) => { process.on('SIGHUP', reload); response.end(); }).listen(8080);`,
  );
  const annotations = {
    'podtls.io/lifetime': LIFETIME,
    'podtls.io/reload': 'signal:HUP:node',
    'podtls.io/verify-port': '8443',
  };
  const ip = (await ns.startPod({ command, annotations })).status.podIP;
  await eventually(async () => {
    const warning = { type: 'Warning', message: expect.stringContaining('port 8443') };
    expect(await eventsOf(ns, 'app', 'ServedCertificateStale')).toMatchObject([warning]);
  }, SLOWLY);
  expect(await sidecarMetric(ns, ip, STALE)).toBe(1);
  expect(await sidecarMetric(ns, ip, RELOADS, 'failure')).toBeGreaterThan(1);
  expect(await sidecarMetric(ns, ip, RELOADS, 'success')).toBe(0);

  await cluster.network.request(`http://${ip}:8080`);
  await eventually(async () => {
    expect(await sidecarMetric(ns, ip, STALE)).toBe(0);
    expect(await eventsOf(ns, 'app', 'ServedCertificateStale')).toEqual([]);
    expect(await eventsOf(ns, 'app', 'ServedCertificateCurrent')).toHaveLength(1);
  }, SLOWLY);
  expect((await ns.get('Pod', 'app')).status.containerStatuses[0].restartCount).toBe(0);
});

test.concurrent('a command that takes longer than the default grace raises no alarm', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'slow' });
  await ns.startPod({
    command: nodeServer(`fs.watch('/work', reload);`),
    annotations: { 'podtls.io/reload': 'exec:sleep 17; echo >/work/reload', 'podtls.io/verify-port': '8443' },
    container: { volumeMounts: [{ name: 'work', mountPath: '/work' }], readinessProbe: { tcpSocket: { port: 8443 } } },
    spec: { volumes: [{ name: 'work', emptyDir: {} }] },
  });
  const renew = [process.execPath, 'dist/podtls.cjs', 'renew', '-n', ns.name, 'app', '--wait'];
  expect(await cluster.attempt(renew)).toMatchObject({ code: 0, stdout: expect.stringContaining('on port 8443') });
  expect((await ns.events('app')).filter(({ reason }) => reason.startsWith('ServedCertificate'))).toEqual([]);
});

/** Replicas that only print the certificate that they start with, under a disruption budget. */
async function startEvictable(replicas, lifetime) {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'evict' });
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'app' } } };
  await ns.create({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'app' }, spec });
  const template = pod({
    image: await cluster.load(busyboxImage()),
    command: ['sh', '-c', 'cat /var/run/podtls/tls.crt; exec sleep 86400'],
    annotations: { 'podtls.io/reload': 'evict', 'podtls.io/lifetime': lifetime },
  });
  await ns.create(deployment(template, replicas));
  const serving = async () =>
    (await ns.list('Pod')).filter((each) => isReady(each) && !each.metadata.deletionTimestamp);
  await eventually(async () => (await serving()).length === replicas, SLOWLY);
  return { ns, serving, names: (await serving()).map(({ metadata }) => metadata.name) };
}

test.concurrent('evict replaces replicas in turn, before their certificates end', async () => {
  const { ns, serving, names } = await startEvictable(2, '100s');
  const ends = new Map();
  for (const name of names)
    ends.set(name, await eventually(async () => Date.parse(new X509Certificate(await ns.logs(name)).validTo)));

  let fewest = Infinity;
  await eventually(async () => {
    const now = (await serving()).map(({ metadata }) => metadata.name);
    fewest = Math.min(fewest, now.length);
    return !now.some((name) => names.includes(name));
  }, SLOWLY);
  expect(fewest).toBe(1);

  const evictions = await eventually(async () => {
    const events = await ns.list('Event', { fieldSelector: 'reason=EvictedForRenewal' });
    expect(events.map(({ involvedObject }) => involvedObject.name).sort()).toEqual(names.toSorted());
    return events.map((event) => ({ at: Date.parse(event.firstTimestamp), end: ends.get(event.involvedObject.name) }));
  });
  const [first, second] = evictions.toSorted((a, b) => a.at - b.at);
  expect(first.at).toBeLessThan(first.end);
  // Replicas that are slow to start have their turns earlier, but never in the first third of the lifetime.
  expect(first.at).toBeGreaterThan(first.end - 68_000);
  // The budget outranks the certificate, should a busy machine be very slow to start the first replacement.
  const readyTimes = (await serving()).map(({ status }) =>
    Date.parse(status.conditions.find(({ type }) => type === 'Ready').lastTransitionTime),
  );
  expect(second.at).toBeLessThan(Math.max(second.end, Math.min(...readyTimes) + 15_000));
});
