import { Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { ApiError } from '../../../kube/cluster.ts';
import { EVENTS, PODS } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { ServingExpiry } from '../../../webhook/server/expiry.ts';
import { serveApi } from '../../cli/stand-in-api.ts';
import { makeCa } from '../../support/pki.ts';
import { eventually, testClock } from '../../support/rig.ts';

const POD = { namespace: 'podtls', name: 'podtls-webhook-a', uid: 'a' };
const HOUR = 3600;

function start(secondsLeft) {
  const [cluster, clock, registry, stop] = [installedCluster(), testClock(), new Registry(), new AbortController()];
  onTestFinished(() => stop.abort());
  const errors = [];
  const log = { info() {}, warn() {}, error: (_, message) => errors.push(message) };
  const { cert } = makeCa('webhook', { from: -HOUR, to: secondsLeft });
  const expiry = new ServingExpiry({ cluster, clock, log, signal: stop.signal }, POD, cert, registry);
  return { cluster, clock, registry, errors, expiry };
}

test('an expired certificate shows in the log, the metric and podtls status, until a new one is loaded', async () => {
  const { cluster, clock, registry, errors, expiry } = start(HOUR);
  const api = await serveApi(cluster);
  const named = async () => (await api.json('status')).problems.filter((problem) => problem.includes(POD.name));
  const setReady = (status) =>
    cluster.put(PODS, { metadata: POD, status: { conditions: [{ type: 'Ready', status }] } });
  const secondsLeft = async () => (await registry.getMetricsAsJSON())[0].values[0].value - clock.now() / 1000;
  void expiry.run();
  expect([expiry.hasExpired, errors, cluster.list(EVENTS)]).toEqual([false, [], []]);

  clock.advance((HOUR + 2) * 1000);
  expect(expiry.hasExpired).toBe(true);
  expect(await secondsLeft()).toBeLessThan(0);
  setReady('False');
  await eventually(() => expect(errors).toEqual([expect.stringMatching(/expired at 20.*podtls-webhook-tls/)]));
  expect(await named()).toEqual([`WebhookCertificateExpired at ${POD.name}: ${errors[0]}`]);

  expiry.loaded(makeCa('webhook', { to: 3 * HOUR }).cert);
  expect(expiry.hasExpired).toBe(false);
  expect(await secondsLeft()).toBeGreaterThan(HOUR);
  setReady('True');
  expect(await named()).toEqual([]);
});

test('the Event is tried again after a failure, and repeated before the API server drops it', async () => {
  const { cluster, clock, expiry } = start(-1);
  const recover = cluster.intercept('create', () => Promise.reject(new ApiError(500, 'etcd is down')));
  void expiry.run();
  recover();
  await clock.advanceUntil(() => expect(cluster.list(EVENTS)).toHaveLength(1));
  clock.advance(600_000);
  await clock.advanceUntil(() => expect(cluster.list(EVENTS)).toHaveLength(2));
});
