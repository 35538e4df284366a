/** A replica whose clock is not the API server's. */
import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { CheckedClock } from '../../issuer/runtime/checked-clock.ts';
import { guardWrites } from '../../issuer/runtime/guarded-cluster.ts';
import { ApiError } from '../../kube/cluster.ts';
import { CLASSES, CONFIG_MAPS, EVENTS, SECRETS, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import { installedCluster } from '../../rig/local-podtls.ts';
import { DAY, HOUR } from '../support/ca-world.ts';
import { ASK, metric, podWithIPs } from '../support/calls.ts';
import { eventually, startRig, testClock } from '../support/rig.ts';
import { conditionOf, statusOf, trustOf } from './controllers/trust-bundles/support.ts';

/** `skew` holds how far the replica's and the API server's wall clocks are from the true time. */
function skewedClocks() {
  const [time, cluster, skew] = [testClock(), installedCluster(), { replica: 0, server: 0 }];
  cluster.clock = { now: () => time.now() + skew.server };
  return { cluster, skew, clock: { ...time, now: () => time.now() + skew.replica } };
}

async function setUp() {
  const { cluster, clock, skew } = skewedClocks();
  const rig = await startRig({ cluster, clock });
  const pod = await podWithIPs(rig);
  await eventually(() => {
    expect(conditionOf(rig, 'Ready').status).toBe('True');
    expect(trustOf(rig)['ca.crt']).toBeDefined();
    expect(cluster.list(CONFIG_MAPS, { name: 'podtls-bundle-default' })).toHaveLength(1);
  });
  return { rig, cluster, clock, skew, offer: (call = {}) => rig.call('/v1/offer', pod, { ...ASK, ...call }) };
}

const problems = (cluster) =>
  cluster.list(EVENTS).flatMap((each) => (each.reason === 'IssuerFault' ? each.message : []));
const stored = (cluster) => [
  ...[SECRETS, WEBHOOK_CONFIGURATIONS].map((resource) => cluster.list(resource)),
  cluster.list(CONFIG_MAPS, { name: 'podtls-trust' }),
  statusOf({ cluster }).ca.roots,
];
/** Any change in podtls's namespace has every CA reconciled. */
const wake = (cluster) =>
  cluster.put(CONFIG_MAPS, { metadata: { namespace: 'podtls', name: 'tick' }, data: { at: `${Math.random()}` } });

test.for([
  ['replica', 4000 * DAY, /4000d ahead of/],
  ['replica', -2 * HOUR, /2h behind/],
  ['server', 400 * DAY, /400d behind/],
])('with the clock of the %s off by %i ms, nothing is stored, and pods are sent away', async ([whose, ms, text]) => {
  const { rig, cluster, clock, skew, offer } = await setUp();
  const { version } = (await offer()).body;
  const held = offer({ known: version, waitSeconds: 60 });
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(1));
  const before = stored(cluster);

  skew[whose] = ms;
  await clock.advanceUntil(() => expect(problems(cluster).join()).toMatch(new RegExp(`^ClockOff at .*${text.source}`)));
  rig.putNamespace('later');
  wake(cluster);
  expect(rig.isReady()).toBe(false);
  for (const answer of [await held, await offer()])
    expect(answer).toMatchObject({ status: 503, headers: { connection: 'close' }, body: { message: text } });
  expect(await metric(rig, 'podtls_faults', { kind: 'ClockOff' })).toBe(1);
  expect(Math.abs(Date.parse(cluster.list(EVENTS)[0].lastTimestamp) - Date.now())).toBeLessThan(HOUR);
  await eventually(() => expect(JSON.stringify(rig.log())).toMatch(/later\/podtls-trust.*out of service/));
  expect(stored(cluster)).toEqual(before);

  skew[whose] = 0;
  await clock.advanceUntil(() => expect([problems(cluster), trustOf(rig, 'later')]).toEqual([[], trustOf(rig)]));
  expect([rig.isReady(), (await offer()).body.version]).toEqual([true, version]);
  expect(cluster.list(SECRETS)).toEqual(before[0]);
});

test('a jump between two comparisons counts at once, and leaves nothing behind to be stored afterwards', async () => {
  const { rig, cluster, skew, offer } = await setUp();
  const before = cluster.list(SECRETS, { name: 'podtls-ca-default' });
  cluster.intercept('time', () => Promise.reject(new ApiError(503, 'away')));
  skew.replica = 4000 * DAY;
  expect(rig.isReady()).toBe(false);
  rig.putClass('other');
  await eventually(async () => expect(await rig.registry.metrics()).toContain('podtls_class_ready{class="other"} 0'));
  expect((await offer()).status).toBe(503);

  skew.replica = 0;
  expect(rig.isReady()).toBe(true);
  await rig.clock.advanceUntil(() => expect(trustOf(rig)).toHaveProperty(['class.other.crt']));
  expect(Date.parse(new X509Certificate(trustOf(rig)['class.other.crt']).validFrom)).toBeLessThan(Date.now());
  expect(cluster.list(SECRETS, { name: 'podtls-ca-default' })).toEqual(before);
});

test('a replica that starts with a wrong clock makes no CA until it is right', async () => {
  const { cluster, clock, skew } = skewedClocks();
  skew.replica = 400 * DAY;
  const starting = startRig({ cluster, clock });
  await clock.advanceUntil(() => expect(problems(cluster).join()).toMatch(/^ClockOff/));
  expect([cluster.list(SECRETS), cluster.list(CLASSES)[0].status]).toEqual([[], undefined]);
  skew.replica = 0;
  await (await starting).startPod();
});

test('a clock is right within a minute, and after a jump that the API server confirms', async () => {
  const { cluster, clock, skew } = skewedClocks();
  const checked = new CheckedClock(clock);
  await checked.compareWith(cluster);
  for (const ms of [-55_000, 55_000]) {
    skew.replica = ms;
    expect(checked.isRight).toBe(true);
  }
  Object.assign(skew, { replica: DAY, server: DAY });
  expect(checked.isRight).toBe(false);
  await checked.compareWith(cluster);
  expect(checked.isRight).toBe(true);
  expect(checked.now() - Date.now()).toBeGreaterThan(DAY - HOUR);
});

test('evictions, Events on pods and methods that are added later count as writes', async () => {
  const { cluster, clock } = skewedClocks();
  const guarded = guardWrites(Object.assign(cluster, { later() {} }), new CheckedClock(clock), 'podtls');
  const event = { metadata: { namespace: 'shop', name: 'event' } };
  for (const write of [() => guarded.evict({ name: 'web' }), () => guarded.create(EVENTS, event), guarded.later])
    await expect(write()).rejects.toThrow('out of service');
});
