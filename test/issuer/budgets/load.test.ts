// What the benchmarks show at 5,000 pods, as far as it can be counted with a few.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { ROUTES } from '../../../shared/contract/protocol.ts';
import { systemClock } from '../../../shared/process/clock.ts';
import { ASK, metric, podWithIPs, recordCalls } from '../../support/calls.ts';
import { eventually, POD_IPS, startRig } from '../../support/rig.ts';

/** Relays to a local port, and keeps each connection that it was asked for. */
async function countingRelay(port) {
  const connections = [];
  const relay = createServer((client) => {
    connections.push(client);
    const target = connect(port, '127.0.0.1').on('error', () => client.destroy());
    client.on('error', () => {}).on('close', () => target.destroy());
    client.pipe(target).pipe(client);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    relay.close();
    for (const connection of connections) connection.destroy();
  });
  return { connections, port: relay.address().port };
}

test('a pod costs no API request and one connection, for its start, its poll and a new certificate', async () => {
  const rig = await startRig();
  const relay = await countingRelay(rig.issuerPort);
  const pod = await podWithIPs(rig, 'web');
  pod.config.issuer.port = relay.port;
  const calls = recordCalls(rig.cluster, 'reviewToken', 'get');

  pod.startSidecar({ podIPs: POD_IPS });
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  rig.putService('web');
  await eventually(() => expect(pod.certificate().subjectAltName).toContain('web.shop.svc'));
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(1));

  expect({ calls, connections: relay.connections.length }).toEqual({ calls: [], connections: 1 });
});

test('a Service wakes only the pods that its whole selector matches', async () => {
  const rig = await startRig();
  const chosen = await rig.startPod({ name: 'chosen', labels: { team: 'a', tier: 'front' } });
  await rig.startPod({ name: 'same-team', labels: { team: 'a', tier: 'back' } });
  await rig.startPod({ name: 'same-tier', labels: { team: 'b', tier: 'front' } });
  rig.putNamespace('other');
  await rig.startPod({ name: 'elsewhere', namespace: 'other', labels: { team: 'a', tier: 'front' } });
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(4));
  const before = await metric(rig, 'podtls_poll_wakeups_total');

  rig.putService('front', { selector: { team: 'a', tier: 'front' } });

  await eventually(() => expect(chosen.certificate().subjectAltName).toContain('front.shop.svc'));
  expect((await metric(rig, 'podtls_poll_wakeups_total')) - before).toBe(1);
});

test('a pod that floods gets its budget and then 429, while another pod is served', async () => {
  const now = Date.now();
  // A clock that stands still refills no budget, however slow the machine is.
  const clock = { now: () => now, sleep: systemClock.sleep };
  const rig = await startRig({ clock, settings: { perPod: { burst: 5, perSecond: 1 } } });
  const [culprit, bystander] = [await podWithIPs(rig, 'culprit'), await podWithIPs(rig, 'bystander')];

  const flood = Promise.all(Array.from({ length: 20 }, () => rig.call(ROUTES.offer, culprit, ASK)));
  expect((await rig.call(ROUTES.offer, bystander, ASK)).status).toBe(200);

  const refused = (await flood).filter(({ status }) => status !== 200);
  expect(refused.map(({ status, headers, body }) => [status, headers['retry-after'], body.code])).toEqual(
    Array(15).fill([429, '1', 'Throttled']),
  );
  expect((await rig.call(ROUTES.offer, bystander, ASK)).status).toBe(200);
});

test('past maxPolls the answer is 503 with Retry-After, and a freed place is taken', async () => {
  const rig = await startRig({ settings: { maxPolls: 1 } });
  const holder = await rig.startPod({ name: 'holder' });
  const surplus = await podWithIPs(rig, 'surplus');
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(1));

  const { status, headers, body } = await rig.call(ROUTES.offer, surplus, ASK);
  expect([status, headers['retry-after'], headers.connection, body.code]).toEqual([503, '3', 'close', 'Overloaded']);

  await holder.stopSidecar();
  await eventually(async () => expect((await rig.call(ROUTES.offer, surplus, ASK)).status).toBe(200));
});

test('a pod holds at most 16 polls', async () => {
  const rig = await startRig();
  const pod = await podWithIPs(rig);
  const { version } = (await rig.call(ROUTES.offer, pod, ASK)).body;
  const poll = () => rig.call(ROUTES.offer, pod, { ...ASK, known: version, waitSeconds: 60 });
  const held = Array.from({ length: 16 }, poll);
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(16));

  expect((await rig.call(ROUTES.offer, pod, ASK)).body).toMatchObject({
    code: 'Throttled',
    message: expect.stringMatching(/16 polls/),
  });
  rig.putService('web');
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual(Array(16).fill(200));
});
