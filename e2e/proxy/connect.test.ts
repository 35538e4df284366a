// Takes about 130 s. Mutual TLS between apps that speak none.
import { expect, test } from 'vitest';
import { ROTATE_ANNOTATION } from '../../shared/contract/names.ts';
import { expectUnhealthy } from '../health/support/verdicts.ts';
import {
  applyObjects,
  exampleObjects,
  loadUnderPublicNames,
  readyPodOf,
  sidecarMetric,
} from '../support/app-examples.ts';
import { expectHealthy, PATIENTLY, ROTATION_TIMEOUT } from '../support/example-rotation.ts';
import { busyboxImage, container, eventually, restartsOf, sharedCluster, tools } from '../support/index.ts';
import { managedClass } from '../support/managed-class.ts';
import { runScript, stepsOf } from '../support/manual-steps.ts';
import { standInFor } from '../support/stand-in-images.ts';
import { healthOf } from '../support/verdict.ts';
import { runInBackground, withReason } from './support.ts';

test.concurrent(
  'plain redis-cli and psql make every call through three renewals and a CA rotation, and an unlisted pod gets in by no port',
  async () => {
    const { name, ns, ca } = await managedClass(await sharedCluster(), 'connect', '45s');
    const { cluster } = ns;
    const objects = [...(await exampleObjects(ns, 'plain-redis')), ...(await exampleObjects(ns, 'postgresql'))].filter(
      ({ kind, metadata }) => kind !== 'Deployment' || metadata.name !== 'shop',
    );
    for (const { metadata, spec } of objects.flatMap((object) => object.spec?.template ?? [])) {
      metadata.annotations['podtls.io/class'] = name;
      metadata.annotations['podtls.io/proxy-clients'] &&= `${ns.name}/default`;
      spec.terminationGracePeriodSeconds = 1;
    }
    // One role logs in by its certificate alone. The other needs a password too, for which the server offers channel binding.
    const config = objects.find(({ kind }) => kind === 'ConfigMap').data;
    config['pg_hba.conf'] = `hostssl all clerk all scram-sha-256 clientcert=verify-ca\n${config['pg_hba.conf']}`;
    await applyObjects(ns, objects);
    const [redis, postgres] = await Promise.all([readyPodOf(ns, 'redis'), readyPodOf(ns, 'postgresql')]);

    const psql = `psql -h localhost -d postgres -At -U ${ns.name}/default`;
    const loop = (call) => `while sleep 2; do ${call} 2>&1; done`;
    const client = async (containerName, image, script) =>
      container({ name: containerName, image: await cluster.load(standInFor(image)), command: ['sh', '-c', script] });
    const waitForService = (call) => `until ${call} >/dev/null 2>&1; do sleep 1; done`;
    const containers = [
      await client('new', 'redis', `${waitForService('redis-cli -e ping')}; ${loop('redis-cli ping')}`),
      await client('kept', 'redis', `${waitForService('redis-cli -e ping')}; redis-cli -r -1 -i 2 client id 2>&1`),
      await client(
        'psql',
        'postgres',
        `${waitForService(`${psql} -c "create role clerk login password 'sample'"`)}
        ${loop(`${psql} -c 'select 1' && PGPASSWORD=sample psql -h 127.0.0.1 -d postgres -At -U clerk -c 'select 1'`)}`,
      ),
    ];
    const connect = `6379:redis:6380, 5432:postgresql.${ns.name}.svc:5432/postgres`;
    const shop = await ns.startPod({
      name: 'shop',
      annotations: { 'podtls.io/class': name, 'podtls.io/connect': connect },
      spec: { containers },
    });
    const answersOf = async (each) => (await ns.logs('shop', each)).trim().split('\n');
    const answers = () => Promise.all(containers.map((each) => answersOf(each.name)));
    await eventually(async () => (await answers()).every((lines) => lines.length > 1), PATIENTLY);
    const [oldRoot] = (await ca()).roots;
    await cluster.patch('CredentialClass', name, { metadata: { annotations: { [ROTATE_ANNOTATION]: 'now' } } });

    // The service account shop is not listed here. Its pod also dials a name that the server's certificate lacks.
    const { spec: service } = await ns.get('Service', 'redis');
    const stranger = { 'podtls.io/class': name, 'podtls.io/connect': `6379:redis:6380, 7000:redis.${ns.name}:6380` };
    const image = containers[0].image;
    await ns.startPod({ name: 'stranger', image, annotations: stranger, spec: { serviceAccountName: 'shop' } });
    const places = [
      ['127.0.0.1', 6379],
      ['127.0.0.1', 7000],
      [redis.ip, 6379],
      [redis.ip, 6380],
      [service.clusterIP, 6380],
    ];
    for (const [host, port] of places) {
      const ping = ns.exec('stranger', ['timeout', '20', 'redis-cli', '-e', '-h', `${host}`, '-p', `${port}`, 'ping']);
      await expect(ping).rejects.toThrow(/reset by peer|closed the connection|Broken pipe/);
    }
    const misnaming = await withReason(ns, 'stranger', 'ConnectFailed');
    expect(healthOf(misnaming).message).toMatch(/local port 7000.*not in the cert's altnames.*Fix: dial a name/);
    await expectUnhealthy(ns, misnaming, 'ConnectFailed');
    await ns.delete('Pod', 'stranger');

    await eventually(async () => {
      const { stage, roots } = await ca();
      expect([stage, roots.find(({ role }) => role === 'signing').id === oldRoot.id]).toEqual(['Steady', false]);
      for (const ip of [shop.status.podIP, redis.ip, postgres.ip])
        expect(await sidecarMetric(ns, ip, 'podtls_renewals_total', 'success')).toBeGreaterThan(3);
    }, PATIENTLY);
    const before = await answers();
    await eventually(async () => (await answers()).every((lines, index) => lines.length > before[index].length + 1));
    // One connection has lasted all along, and so has one ID.
    expect((await answers()).map((lines) => [...new Set(lines)])).toEqual([
      ['PONG'],
      [expect.stringMatching(/^\d+$/)],
      ['1'],
    ]);
    for (const pod of ['shop', redis.name, postgres.name])
      expect(new Set(restartsOf(await expectHealthy(ns, pod)))).toEqual(new Set([0]));
  },
  ROTATION_TIMEOUT,
);

test.concurrent('the example applies as it is, and the guide for a laptop reaches it', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ name: 'cache', podSecurity: 'baseline' });
  await Promise.all([loadUnderPublicNames(cluster, 'plain-redis'), tools('redis-cli')]);
  const tag = ['ctr', '-n', 'k8s.io', 'images', 'tag', '--force'];
  await cluster.exec([...tag, await cluster.load(busyboxImage()), 'docker.io/library/busybox:1.37']);
  await runScript(cluster, 'kubectl -n cache apply -f examples/plain-redis');
  const [shop] = await Promise.all([readyPodOf(ns, 'shop'), readyPodOf(ns, 'redis')]);
  await eventually(async () => expect(await ns.logs(shop.name, 'shop')).toMatch(/^2$/m));

  const [start, forward, use, end] = stepsOf('guides/laptop');
  await runScript(cluster, start.script);
  await runInBackground(cluster, forward.script, 'Forwarding');
  expect(await runScript(cluster, use.script)).toBe(use.output);
  await runScript(cluster, end.script);
});
