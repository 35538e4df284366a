/** Pods that podtls must not evict: those that need no replacement, and those that it spares. */

import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { deployment, handshake, restartsOf } from '../../support/index.ts';
import { healthOf } from '../../support/verdict.ts';
import { expectNoProblem, expectUnhealthy, expiryOf, failuresOf, firstWith, serialsOf } from './verdicts.ts';
import {
  type App,
  acceptedClients,
  endOfThreeLifetimes,
  FILES,
  inTurn,
  listensOn,
  mutualServer,
  newWorld,
  READS_ONCE,
  REREADS,
  type World,
} from './workloads.ts';

/** Shorter than that of the pods that are replaced, so these can start after them. */
const LIFETIME_MS = 100_000;
const SHORT_LIVED = { 'podtls.io/lifetime': `${LIFETIME_MS / 1000}s` };

async function expectKept({ history }: World, app: string) {
  await sleep(Math.max(endOfThreeLifetimes(history, app, LIFETIME_MS) - Date.now(), 0));
  expect(history.pods(app)).toHaveLength(1);
  expect(history.serving(app).map(restartsOf)).toEqual([[0, 0]]);
  expect(serialsOf(history, app).length).toBeGreaterThan(3);
}

async function expectKeptAndWell(world: World, app: string) {
  await expectKept(world, app);
  expect(failuresOf(world.history, app)).toEqual([]);
  return (await expectNoProblem(world.ns, world.history.pods(app)[0])).credentials[0];
}

/** A Deployment with nothing that would have `auto` spare it. */
const deploy = (world: World, app: App) => inTurn(() => world.deploy({ annotations: SHORT_LIVED, ...app }));

export function keptTests() {
  test('etcd is not evicted, though it is idle and so reads no new key', async () => {
    const world = await newWorld('etcd');
    const urls = '--listen-client-urls=https://0.0.0.0:2379 --advertise-client-urls=https://localhost:2379';
    const files = `--cert-file=${FILES}/tls.crt --key-file=${FILES}/tls.key`;
    const command = `etcd --data-dir=/tmp/etcd ${urls} ${files}`.split(' ');
    const container = listensOn(2379, 'client');
    const { status } = await deploy(world, { image: 'quay.io/coreos/etcd', command, container });
    await expectKeptAndWell(world, 'app');
    await handshake(world.cluster, { host: status.podIP, port: 2379, ca: await world.ns.trust() });
  });

  test('Prometheus is not evicted, nor is the server that it scrapes, which watches its files', async () => {
    const world = await newWorld('prometheus');
    const server = await deploy(world, mutualServer(SHORT_LIVED));
    const config = JSON.stringify({
      global: { scrape_interval: '3s' },
      scrape_configs: [
        {
          job_name: 'server',
          scheme: 'https',
          tls_config: { ca_file: `${FILES}/ca.crt`, cert_file: `${FILES}/tls.crt`, key_file: `${FILES}/tls.key` },
          static_configs: [{ targets: [`${server.status.podIP}:8443`] }],
        },
      ],
    });
    await deploy(world, {
      image: 'prom/prometheus',
      command: ['sh', '-c', `cd /tmp; echo '${config}' >prometheus.yml; exec prometheus`],
      container: listensOn(9090, 'web'),
    });
    await Promise.all(['server', 'app'].map((app) => expectKeptAndWell(world, app)));
    expect((await acceptedClients(world, server)).length).toBeGreaterThan(3);
  });

  test('a pod that rereads its key is not evicted', async () => {
    const world = await newWorld('rereads');
    await deploy(world, { command: REREADS });
    expect((await expectKeptAndWell(world, 'app')).holds).toMatchObject({ basis: 'seen', evidence: 'reads' });
  });

  test('a pod that never reads its key is not evicted', async () => {
    const world = await newWorld('never-reads');
    await deploy(world, {});
    expect(await expectKeptAndWell(world, 'app')).toMatchObject({ whyUnknown: 'no container has read the key' });
  });

  const asJob = ({ metadata, spec }) => ({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: metadata.name },
    spec: { template: { metadata: { ...metadata, name: undefined }, spec: { ...spec, restartPolicy: 'Never' } } },
  });
  const withEmptyDir = (plain) => {
    plain.spec.volumes = [{ name: 'data', emptyDir: {} }];
    plain.spec.containers[0].volumeMounts = [{ name: 'data', mountPath: '/data' }];
    return deployment(plain);
  };

  test.for([
    ['a bare pod', 'no controller', (plain) => plain],
    ["a Job's pod", 'a Job', asJob],
    ['a pod with an emptyDir', 'its emptyDir', withEmptyDir],
  ] as const)(
    '%s that reads once is spared, and is unhealthy before its certificate expires',
    async ([, cause, wrap]) => {
      const world = await newWorld('spared');
      const { ns, history } = world;
      const object = wrap(await world.podOf({ command: READS_ONCE, annotations: SHORT_LIVED }));
      const { metadata } = await inTurn(() => world.start(object));

      const announced = await firstWith(history, 'app', 'FilesNotReread');
      const expiresAt = expiryOf(await ns.logs(metadata.name));
      const { status, message, lastTransitionTime } = healthOf(announced);
      expect(status).toBe('False');
      expect(message).toMatch(new RegExp(`${expiresAt}.*${cause}.*podtls.io/reload: evict`));
      expect(Date.parse(lastTransitionTime)).toBeLessThan(Date.parse(expiresAt));
      const { credentials } = await expectUnhealthy(ns, announced, 'FilesNotReread', 'CertificateExpired');
      expect(credentials[0].holds).toMatchObject({ expiresAt, isCurrent: false });

      await expectKept(world, 'app');
      expect(healthOf(history.pods('app')[0])).toMatchObject({ status: 'False', reason: 'CertificateExpired' });
    },
  );
}
