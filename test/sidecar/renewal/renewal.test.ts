import { createPrivateKey } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { NAMESPACES } from '../../../kube/resources.ts';
import { startLocalPodtls } from '../../../rig/local-podtls.ts';
import { systemClock } from '../../../shared/process/clock.ts';
import { renewalTime, retryDelayMs } from '../../../sidecar/renewal/schedule.ts';
import { eventually, NAMESPACE, startRig, testClock } from '../../support/rig.ts';

const HOUR = 3_600_000;
const issued = (rig) => rig.log().filter((line) => line.audit).length;

test.concurrent('a jump of the wall clock brings a renewal with a new key, and the old one goes', async ({
  onTestFinished,
}) => {
  const clock = testClock();
  const rig = await startRig({ clock }, onTestFinished);
  const pod = await rig.startPod({ sidecar: { clock } });
  const before = pod.read('tls.key');
  clock.offset = 17 * HOUR;
  await eventually(() => expect(pod.read('tls.key')).not.toBe(before));
  expect(pod.certificate().checkPrivateKey(createPrivateKey(pod.read('tls.key')))).toBe(true);
  await eventually(() => expect(readdirSync(pod.directory()).filter((name) => /^\.\.\d/.test(name))).toHaveLength(1));
  expect(await pod.registry.metrics()).toContain('podtls_renewals_total{credential="default",result="success"} 1');
  expect(issued(rig)).toBe(2);
});

test.concurrent('a lifetime past the range of a timer causes no spin', async ({ onTestFinished }) => {
  const rig = await startRig({}, onTestFinished);
  rig.putClass('long', { lifetime: { max: '90d' } });
  const sleeps = [];
  const clock = { now: Date.now, sleep: (ms, signal) => sleeps.push(ms) && systemClock.sleep(ms, signal) };
  const pod = await rig.startPod({ annotations: { class: 'long', lifetime: '90d' }, sidecar: { clock } });
  expect(Date.parse(pod.certificate().validTo) - Date.now()).toBeGreaterThan(89 * 24 * HOUR);
  await eventually(() => expect(sleeps.length).toBeGreaterThan(3));
  expect(sleeps.slice(-2).every((ms) => ms >= 250 && ms < 2 ** 31)).toBe(true);
  expect(issued(rig)).toBe(1);
});

test.concurrent('the files outlast an outage longer than their life, and renewal recovers', async ({
  onTestFinished,
}) => {
  const clock = testClock({ offset: -30 * HOUR });
  const rig = await startRig({ clock }, onTestFinished);
  const pod = await rig.startPod({ sidecar: { clock }, wait: false });
  const before = await eventually(() => pod.read('tls.crt'));
  await rig.stop();
  clock.offset = 0;
  await eventually(async () => expect(await pod.registry.metrics()).toMatch(/renewals_total\{.*"failure"\} [1-9]/));
  expect(pod.read('tls.crt')).toBe(before);

  const again = await startLocalPodtls({ cluster: rig.cluster, port: rig.issuerPort, clock });
  onTestFinished(() => again.stop());
  await eventually(() => expect(Date.parse(pod.certificate().validTo)).toBeGreaterThan(clock.now()));
});

test.concurrent('a refusal keeps the files, and its end brings the overdue renewal', async ({ onTestFinished }) => {
  const clock = testClock();
  const rig = await startRig({ clock }, onTestFinished);
  const pod = await rig.startPod({ sidecar: { clock } });
  const before = pod.read('tls.crt');
  rig.cluster.put(NAMESPACES, { metadata: { name: NAMESPACE } });
  const reasons = () => rig.events().map(({ reason }) => reason);
  await eventually(() => expect(reasons()).toEqual(['NamespaceNotOptedIn', 'RenewalRefused']));
  clock.offset = 17 * HOUR;
  expect(pod.read('tls.crt')).toBe(before);
  rig.putNamespace(NAMESPACE);
  await eventually(() => expect(pod.read('tls.crt')).not.toBe(before));
});

test('the renewals and retries of a thousand pods spread out', () => {
  const thousand = (draw) => Array.from({ length: 1000 }, draw);
  const busiest = (times, slot) =>
    Math.max(
      ...Object.values(
        times.reduce(
          (all, time) => Object.assign(all, { [Math.floor(time / slot)]: (all[Math.floor(time / slot)] ?? 0) + 1 }),
          {},
        ),
      ),
    );
  const renewals = thousand(() => renewalTime(0, 24 * HOUR));
  expect(Math.max(...renewals)).toBeLessThanOrEqual(16 * HOUR);
  expect(Math.min(...renewals)).toBeGreaterThan(13 * HOUR);
  expect(busiest(renewals, 60_000)).toBeLessThan(40);
  expect(
    busiest(
      thousand(() => retryDelayMs(1, { untilRenewalMs: HOUR, untilExpiryMs: 9 * HOUR })),
      1000,
    ),
  ).toBeLessThan(250);
  expect(
    busiest(
      thousand(() => retryDelayMs(20, { untilRenewalMs: 0, untilExpiryMs: 8 * HOUR })),
      1000,
    ),
  ).toBeLessThan(250);
});

/** The times of a sidecar's tries from its renewal on, counted from the expiry, while each gets `Retry-After: 1`. */
function refusedTries(marginMs, untilMs) {
  const times = [];
  for (let at = -marginMs; at < untilMs; ) {
    times.push(at);
    at += retryDelayMs(times.length, { untilRenewalMs: -marginMs - at, untilExpiryMs: -at }, 1000);
  }
  return times;
}

test.each([10, 20, 60, 600, 86_400])('at a lifetime of %i s, no pause outlasts the certificate', (seconds) => {
  const tries = refusedTries((seconds * 1000) / 3, 0);
  // With one replica of two out of service, all of them go to it less than once in 4,000 times.
  expect(tries.length).toBeGreaterThanOrEqual(12);
  expect(tries.at(-1)).toBeGreaterThanOrEqual(-250);
});

test('an outage that outlasts the certificate brings few more tries, and long pauses again', () => {
  const tries = refusedTries(8 * HOUR, 600_000).filter((at) => at > -600_000);
  expect(tries.length).toBeLessThan(200);
  expect(tries.at(-1) - tries.at(-2)).toBeGreaterThanOrEqual(7500);
});

test('a pod with time to spare waits as long as the issuer asks', () => {
  for (const left of [undefined, { untilRenewalMs: 0, untilExpiryMs: 8 * HOUR }])
    expect(retryDelayMs(1, left, 3000)).toBe(3000);
});

test('a sidecar that has no issuer shortly before the expiry keeps its pauses short', async () => {
  const rig = await startRig();
  // The sidecar's time stands still, so that the test can read its pauses and does not have to time them.
  let stoppedAt: number | undefined;
  const pauses = [];
  const sleep = (ms, signal) => pauses.push(ms) && systemClock.sleep(ms, signal);
  const pod = await rig.startPod({ sidecar: { clock: { ...systemClock, now: () => stoppedAt ?? Date.now(), sleep } } });
  stoppedAt = Date.parse(pod.certificate().validTo) - 2400;
  await rig.stop();
  await eventually(() => expect(pauses.filter((ms) => ms === 2400 / 8).length).toBeGreaterThanOrEqual(4));
});
