// Takes about 100 s. Each failure must show on the pod, in `explain` and in `status`, and what is no failure must not.

import { expect, test, vi } from 'vitest';
import { ISSUER_PORT } from '../../shared/contract/names.ts';
import { sidecarMetric } from '../support/app-examples.ts';
import { podsOf } from '../support/disrupt.ts';
import { container, defer, eventually, handshake, isReady } from '../support/index.ts';
import { healthOf } from '../support/verdict.ts';
import {
  eventsOf,
  expectNoProblem,
  expectUnhealthy,
  expiryOf,
  failuresOf,
  firstWith,
  reportOf,
  serialsOf,
  WATCHING,
} from './support/verdicts.ts';
import { FILES, inTurn, newWorld, nginx, READS_ONCE, RELOADS_ON_HUP, type World } from './support/workloads.ts';

vi.setConfig({ maxConcurrency: 16 });

const SHORT_LIVED = { 'podtls.io/lifetime': '45s' };
const RELOADS = 'podtls_reloads_total';

const expectEvent = (ns, reason) =>
  eventually(async () => expect(await eventsOf(ns, reason)).toMatchObject([{ type: 'Warning' }]));

/** The pod must turn unhealthy between the time that its renewal was due and its expiry. */
async function expectOverdue({ ns, history }: World) {
  const overdue = await firstWith(history, 'app', 'RenewalOverdue');
  const { status, message, lastTransitionTime } = healthOf(overdue);
  const expiresAt = expiryOf(await ns.readFile('app', `${FILES}/tls.crt`));
  expect({ status, message }).toEqual({ status: 'False', message: expect.stringContaining(expiresAt) });
  expect(Date.parse(expiresAt) - Date.parse(lastTransitionTime)).toSatisfy((ms) => ms > 0 && ms <= 15_000);
  await expectUnhealthy(ns, overdue, 'RenewalOverdue', 'CertificateExpired');
  await firstWith(history, 'app', 'CertificateExpired');
  await expectEvent(ns, 'CertificateExpired');
}

test.concurrent('a pod whose way to the issuer closes is unhealthy once its renewal is overdue, until it opens', async () => {
  const world = await newWorld('cut-off');
  const { cluster, ns, history } = world;
  await inTurn(() => world.startPod({ annotations: SHORT_LIVED }));
  await firstWith(history, 'app', 'CredentialsCurrent');

  const table = `inet ${ns.name.replaceAll('-', '_')}`;
  const [ipv4, ipv6] = await ns.podIPs('app');
  const input = `table ${table} {
    chain cut {
      type filter hook prerouting priority -10
      ip saddr ${ipv4} tcp dport ${ISSUER_PORT} drop
      ip6 saddr ${ipv6} tcp dport ${ISSUER_PORT} drop
    }
  }\n`;
  await cluster.exec(['nft', '-f', '-'], { input });
  defer(() => cluster.exec(['nft', `delete table ${table}`]));
  await expectOverdue(world);

  await cluster.exec(['nft', `flush table ${table}`]);
  await eventually(() => expect(healthOf(history.pods('app')[0]).status).toBe('True'), WATCHING);
});

test.concurrent.for([
  ['ahead', 2],
  ['behind', -2],
])('a sidecar whose clock jumps two hours %s is unhealthy once its renewal is overdue', async ([, hours]) => {
  const world = await newWorld('clock');
  const { ns, history } = world;
  // All containers share the machine's clock, so a signal moves the one that the sidecar's process sees.
  const jump = `const { now } = Date; process.on('SIGUSR2', () => { Date.now = () => now() + ${hours} * 3600000; });`;
  const plain = await world.podOf({ annotations: SHORT_LIVED });
  const { spec } = await ns.create(plain, { dryRun: 'All' });
  spec.initContainers[0].env.push({
    name: 'NODE_OPTIONS',
    value: `--import=data:text/javascript,${encodeURIComponent(jump)}`,
  });
  await inTurn(() => world.start({ ...plain, spec }));
  await firstWith(history, 'app', 'CredentialsCurrent');
  await ns.exec('app', ['/nodejs/bin/node', '-e', 'process.kill(1, "SIGUSR2")'], { container: 'podtls' });
  await expectOverdue(world);
});

test.concurrent('a signal for a process that does not exist is unhealthy, with the expiry of what the app serves', async () => {
  const { cluster, ns, history, startPod } = await newWorld('no-process');
  const { status } = await inTurn(() => startPod(nginx({ ...SHORT_LIVED, 'podtls.io/reload': 'signal:HUP:httpd' })));
  const served = await handshake(cluster, { host: status.podIP, port: 8443, ca: await ns.trust() });
  const expiresAt = expiryOf(served);

  const failed = await firstWith(history, 'app', 'ReloadFailed');
  expect(healthOf(failed)).toMatchObject({ status: 'False', message: expect.stringContaining(expiresAt) });
  expect(healthOf(failed).message).toContain('no process named httpd');
  const [credential] = (await expectUnhealthy(ns, failed, 'ReloadFailed', 'CertificateExpired')).credentials;
  expect(credential.holds).toMatchObject({ serial: served.serialNumber, expiresAt, isCurrent: false, basis: 'seen' });

  const expired = await firstWith(history, 'app', 'CertificateExpired');
  expect(healthOf(expired).message).toContain(`expired at ${expiresAt}`);
  await expectUnhealthy(ns, expired, 'CertificateExpired');
});

test.concurrent('a reload command that hangs is a failure, though renewals come faster than its timeout', async () => {
  const { ns, history, startPod } = await newWorld('hangs');
  const annotations = { 'podtls.io/lifetime': '10s', 'podtls.io/reload': 'exec:sleep 86400' };
  const { status } = await inTurn(() => startPod({ annotations }));
  const failed = await firstWith(history, 'app', 'ReloadFailed');
  expect(healthOf(failed)).toMatchObject({ status: 'False', message: expect.stringContaining('was killed after') });
  await expectUnhealthy(ns, failed, 'ReloadFailed', 'RenewalOverdue', 'CertificateExpired');
  await expectEvent(ns, 'ReloadFailed');
  expect(await sidecarMetric(ns, status.podIP, RELOADS, 'failure')).toBeGreaterThan(0);
});

test.concurrent('a pod whose eviction a budget blocks is unhealthy, before its expiry and after it', async () => {
  const { ns, history, deploy } = await newWorld('budget');
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'app' } } };
  await ns.create({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'app' }, spec });
  const annotations = { ...SHORT_LIVED, 'podtls.io/reload': 'evict' };
  const { metadata } = await inTurn(() => deploy({ command: READS_ONCE, annotations }));

  const blocked = await firstWith(history, 'app', 'EvictionBlocked');
  const expiresAt = expiryOf(await ns.logs(metadata.name));
  const { status, message, lastTransitionTime } = healthOf(blocked);
  expect(status).toBe('False');
  expect(message).toMatch(new RegExp(`disruption budget.*${expiresAt}`));
  expect(Date.parse(lastTransitionTime)).toBeLessThan(Date.parse(expiresAt));
  await expectUnhealthy(ns, blocked, 'EvictionBlocked', 'CertificateExpired');
  await expectEvent(ns, 'EvictionBlocked');

  await expectUnhealthy(ns, await firstWith(history, 'app', 'CertificateExpired'), 'CertificateExpired');
  expect(history.serving('app')).toMatchObject([{ metadata: { name: metadata.name } }]);
  await ns.delete('PodDisruptionBudget', 'app');
  await eventually(() => expect(history.pods('app')[0].metadata.deletionTimestamp).toBeDefined(), WATCHING);
});

test.concurrent('files that change before the app has started are no ReloadFailed', async () => {
  const { ns, history, podOf } = await newWorld('slow-start');
  const awaitRenewal = `old=$(cat ${FILES}/tls.crt); while [ "$old" = "$(cat ${FILES}/tls.crt)" ]; do sleep 1; done`;
  // The reload finds no process at the first renewal, and one with no handler at the second.
  const slow = await podOf({
    command: ['sh', '-c', `${awaitRenewal}; sleep 5; ${RELOADS_ON_HUP}`],
    annotations: { 'podtls.io/lifetime': '30s', 'podtls.io/reload': 'signal:HUP:sh' },
    container: {
      readinessProbe: { exec: { command: ['test', '-e', '/tmp/up'] }, periodSeconds: 2, timeoutSeconds: 10 },
    },
  });
  const { image } = slow.spec.containers[0];
  slow.spec.initContainers = [container({ name: 'setup', image, command: ['ash', '-c', awaitRenewal] })];
  await ns.create(slow);

  const ready = await eventually(() => history.versions('app').find(isReady) ?? false, WATCHING);
  const before = serialsOf(history, 'app');
  await eventually(() => {
    const { certificate, holds } = reportOf(history.pods('app')[0]);
    return !before.includes(certificate.serial) && holds.serial === certificate.serial;
  }, WATCHING);
  expect(await sidecarMetric(ns, ready.status.podIP, RELOADS, 'failure')).toBeGreaterThan(0);
  await expectNoProblem(ns, ready);
  expect(failuresOf(history, 'app')).toEqual([]);
  expect(await eventsOf(ns, 'ReloadFailed')).toEqual([]);
});

test.concurrent.for([
  ["nginx's own reload command", 'nginx -e stderr -c /tmp/nginx.conf -s reload'],
  ['a command that ends PID 1', 'kill 1'],
])('%s reaches no app, and the failure points to a signal', async ([, command]) => {
  const { ns, history, startPod } = await newWorld('pid-1');
  const { status } = await inTurn(() => startPod(nginx({ ...SHORT_LIVED, 'podtls.io/reload': `exec:${command}` })));
  const failed = await firstWith(history, 'app', 'ReloadFailed');
  expect(healthOf(failed)).toMatchObject({ status: 'False', message: expect.stringContaining('reload: signal:') });
  await expectUnhealthy(ns, failed, 'ReloadFailed', 'CertificateExpired');
  expect(await sidecarMetric(ns, status.podIP, RELOADS, 'success')).toBe(0);
});

test.concurrent("a pod's ordinary exit is no Unavailable error of the issuer's", async () => {
  const { cluster, ns, history, startPod } = await newWorld('exit');
  async function unavailable() {
    const pages = (await podsOf(cluster, 'issuer')).map(({ spec, status }) => {
      const { containerPort } = spec.containers[0].ports.find(({ name }) => name === 'metrics');
      return cluster.network.request(`http://${status.podIP}:${containerPort}/metrics`);
    });
    const text = (await Promise.all(pages)).map((page) => page.text).join('');
    expect(text).toContain('# TYPE podtls_call_errors_total');
    return text.match(/^podtls_call_errors_total.*"Unavailable".*/gm);
  }
  await inTurn(() => startPod({}));
  // The record comes from a poll, which the issuer then holds open.
  await firstWith(history, 'app', 'CredentialsCurrent');
  const before = await unavailable();
  await ns.delete('Pod', 'app');
  await eventually(async () => !(await ns.exists('Pod', 'app')));
  expect(await unavailable()).toEqual(before);
});
