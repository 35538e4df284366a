/** Apps that load their certificate once, and that podtls must replace in time. */

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { exampleObjects } from '../../support/app-examples.ts';
import { deployment, eventually, pod, programImage, run, tools } from '../../support/index.ts';
import { CACHE_DIR, RUN_DIR } from '../../support/settings.ts';
import { healthOf } from '../../support/verdict.ts';
import { eventsOf, expectNoProblem, expiryOf, firstWith, reportOf, WATCHING } from './verdicts.ts';
import {
  acceptedClients,
  endOfThreeLifetimes,
  FILES,
  inTurn,
  listensOn,
  mutualServer,
  newWorld,
  nginx,
  READS_ONCE,
  redis,
  type World,
} from './workloads.ts';

/** Two replicas need their turns within it, and a replacement may take half a minute to start on a busy machine. */
const LIFETIME_MS = 140_000;
const SHORT_LIVED = { 'podtls.io/lifetime': `${LIFETIME_MS / 1000}s` };

/** Each Ready replica must pass a new, verified handshake, unless it has been evicted meanwhile. One must always pass. */
async function expectAlwaysServed({ cluster, ns, history }: World, app: string, port: number) {
  const ca = await ns.trust();
  async function serves({ metadata, status }) {
    try {
      const socket = connect({ socket: await cluster.network.connect(status.podIP, port), host: status.podIP, ca });
      await once(socket, 'secureConnect').finally(() => socket.on('error', () => {}).end());
      return true;
    } catch (error) {
      const now = await ns.get('Pod', metadata.name).catch(() => undefined);
      if (now && !now.metadata.deletionTimestamp) throw new Error(`${metadata.name} failed: ${error}`);
      return false;
    }
  }
  for (const end = endOfThreeLifetimes(history, app, LIFETIME_MS); Date.now() < end; await sleep(1000))
    expect(await Promise.all(history.serving(app).map(serves))).toContain(true);
  expect(healthOf(await firstWith(history, app, 'ReplacementPlanned')).status).toBe('True');
  // Each pod may use a third of its lifetime at the least.
  expect((await eventsOf(ns, 'EvictedForRenewal')).length).toSatisfy((count) => count >= 4 && count <= 18);
}

async function javaServer({ ns, podOf }: World) {
  const [java] = await tools('java');
  const folder = mkdtempSync(join(RUN_DIR, 'java-server-'));
  await run([java, '-XX:TieredStopAtLevel=1', 'com.sun.tools.javac.Main', '-d', folder, 'e2e/judges/Server.java']);
  const binaryData = { 'Server.class': readFileSync(join(folder, 'Server.class'), 'base64') };
  await ns.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'classes' }, binaryData });
  return podOf({
    image: 'eclipse-temurin',
    command: ['java', '-cp', '/classes', 'Server'],
    annotations: SHORT_LIVED,
    container: { ...listensOn(8443, 'api'), volumeMounts: [{ name: 'classes', mountPath: '/classes' }] },
    spec: { volumes: [{ name: 'classes', configMap: { name: 'classes' } }] },
  });
}

async function goClientImage() {
  const program = join(RUN_DIR, 'mutual-client');
  const env = { CGO_ENABLED: '0', GOCACHE: join(CACHE_DIR, 'go-cache') };
  await run([...(await tools('go')), 'build', '-o', program, 'e2e/judges/mutual-client.go'], { env });
  return programImage({ name: 'mutual-client', programs: [program] });
}

export function replacedTests() {
  test.for([
    { name: 'nginx', port: 8443, template: (world) => world.podOf(nginx(SHORT_LIVED)) },
    { name: 'Redis', port: 6379, template: (world) => world.podOf(redis(SHORT_LIVED)) },
    { name: 'Java', port: 8443, template: javaServer },
  ])('two replicas of $name never leave a client without a valid server', async ({ name, port, template }) => {
    const world = await newWorld(name.toLowerCase());
    const replicas = deployment(await template(world), 2);
    await inTurn(() => world.start(replicas));
    await expectAlwaysServed(world, 'app', port);
  });

  test("the README's quickstart never leaves a client without a valid server", async () => {
    const world = await newWorld('quickstart');
    const [hello, service] = await exampleObjects(world.ns, 'quickstart', SHORT_LIVED['podtls.io/lifetime']);
    await world.ns.create(service);
    await inTurn(() => world.start(hello));
    await expectAlwaysServed(world, 'hello', 8443);
  });

  test('a Go client that loads its pair once is replaced before it expires', async () => {
    const world = await newWorld('go');
    const { cluster, ns, history } = world;
    const image = await cluster.load(goClientImage());
    const server = await world.startPod(mutualServer({}));
    const command = ['mutual-client', `https://${server.status.podIP}:8443/`];
    await inTurn(() => world.start(deployment(pod({ image, command, annotations: SHORT_LIVED }))));

    const planned = await firstWith(history, 'app', 'ReplacementPlanned');
    const { healthy, credentials } = await expectNoProblem(ns, planned);
    const [serial] = await acceptedClients(world, server);
    expect({ healthy, ...credentials[0] }).toMatchObject({
      healthy: 'True',
      willBeReplaced: true,
      holds: { serial, isCurrent: false, basis: 'seen', evidence: 'reads' },
    });

    await sleep(endOfThreeLifetimes(history, 'app', LIFETIME_MS) - Date.now());
    expect((await acceptedClients(world, server)).length).toBeGreaterThanOrEqual(3);
  });

  test("a person's one read of the key does not save an app that reads once from its replacement", async () => {
    const { ns, history, deploy } = await newWorld('person');
    const { metadata } = await inTurn(() => deploy({ command: READS_ONCE, annotations: SHORT_LIVED }));
    await firstWith(history, 'app', 'ReplacementPlanned');
    const held = new X509Certificate(await ns.logs(metadata.name));
    expect(await ns.readFile(metadata.name, `${FILES}/tls.key`)).toContain('PRIVATE KEY');

    const evicted = await eventually(
      () => history.versions('app').find((each) => each.metadata.deletionTimestamp) ?? false,
      WATCHING,
    );
    expect(reportOf(evicted)).toMatchObject({ rereads: 'once', holds: { serial: held.serialNumber } });
    const { deletionTimestamp, deletionGracePeriodSeconds } = evicted.metadata;
    expect(Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000).toBeLessThan(Date.parse(expiryOf(held)));
  });
}
