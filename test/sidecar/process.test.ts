/** The shipped bundles, as processes. */
import { execFile, spawn } from 'node:child_process';
import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, POD_IPS, startRig } from '../support/rig.ts';
import { freePort } from './proxy/support.ts';

const environmentOf = (pod, podIPs) => ({ PODTLS_CONFIG: JSON.stringify(pod.config), PODTLS_POD_IPS: podIPs.join() });

function launch(pod, { podIPs = POD_IPS, env = {}, flags = [] } = {}) {
  const child = spawn(process.execPath, [...flags, 'dist/sidecar.cjs'], {
    env: { ...environmentOf(pod, podIPs), ...env },
  });
  onTestFinished(() => child.kill('SIGKILL'));
  const logged = (message) =>
    new Promise((resolve) =>
      createInterface(child.stdout).on('line', (line) => JSON.parse(line).msg === message && resolve('logged')),
    );
  return { child, logged, exited: once(child, 'exit') };
}

test('it dials the issuer directly, and its probe passes', async () => {
  const pod = await (await startRig()).createPod();
  await pod.reportIPs(POD_IPS);
  const proxy = 'http://127.0.0.1:1';
  await launch(pod, {
    env: { HTTPS_PROXY: proxy, https_proxy: proxy, HTTP_PROXY: proxy, NODE_USE_ENV_PROXY: '1' },
  }).logged('files published');
  const probe = await promisify(execFile)(process.execPath, ['dist/probe.cjs'], { env: environmentOf(pod, POD_IPS) });
  expect(probe.stdout).toBe('');
});

test('its probe waits for the files', async () => {
  const pod = await (await startRig()).createPod();
  const probe = promisify(execFile)(process.execPath, ['dist/probe.cjs'], { env: environmentOf(pod, POD_IPS) });
  await pod.reportIPs(POD_IPS);
  pod.startSidecar({ podIPs: POD_IPS });
  await probe;
  expect(pod.read('tls.crt')).toContain('CERTIFICATE');
});

test('the first scrape shows what happened before it', async () => {
  const pod = await (await startRig()).createPod({ annotations: { 'peer.podtls.io/trust-only': 'true' } });
  await pod.reportIPs(POD_IPS);
  pod.config.metricsPort = await freePort();
  launch(pod);
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  const response = await fetch(`http://127.0.0.1:${pod.config.metricsPort}/metrics`);
  expect(response.headers.get('content-type')).toContain('text/plain; version=0.0.4');
  const expiry = Date.parse(pod.certificate().validTo) / 1000;
  const lines = (await response.text()).split('\n');
  expect(lines.filter((line) => line.startsWith('podtls_certificate_expiration'))).toEqual([
    `podtls_certificate_expiration_timestamp_seconds{credential="default"} ${expiry}`,
  ]);
  expect(lines).toContain('podtls_renewals_total{credential="peer",result="failure"} 0');
});

test('it goes on when nobody reads its log', async () => {
  const rig = await startRig();
  const pod = await rig.createPod();
  await pod.reportIPs(POD_IPS);
  launch(pod).child.stdout.destroy();
  expect(await pod.gate(POD_IPS, 30_000)).toBeUndefined();
  rig.putService('later');
  await eventually(() => expect(pod.certificate().subjectAltName).toContain('later'));
});

test.each(['mid-request', 'mid-backoff'])('SIGTERM %s ends it with 0', async (when) => {
  const rig = await startRig();
  const pod = await rig.createPod();
  if (when === 'mid-backoff') await rig.stop();
  const { child, logged, exited } = launch(pod);
  if (when === 'mid-backoff') await logged('waiting');
  else await eventually(async () => expect(await rig.registry.metrics()).toContain('podtls_held_polls 1'));
  child.kill('SIGTERM');
  expect(await exited).toEqual([0, null]);
});

test.runIf(process.platform === 'linux')('it holds no inotify instance', async () => {
  const pod = await (await startRig()).createPod();
  await pod.reportIPs(POD_IPS);
  const { child, logged } = launch(pod);
  await logged('files published');
  const held = await eventually(() =>
    readdirSync(`/proc/${child.pid}/fd`).map((fd) => readlinkSync(`/proc/${child.pid}/fd/${fd}`)),
  );
  expect(held.join()).toContain('socket:');
  expect(held.join()).not.toContain('inotify');
});

test('a kill at any step of a write leaves a complete, matching set', { timeout: 240_000 }, async () => {
  const rig = await startRig({ settings: { perPod: { burst: 1000, perSecond: 100 } } });
  const pod = await rig.startPod();
  const outcomes = new Set();
  for (let step = 1, finished = false; !finished; step++) {
    await pod.stopSidecar();
    // A new IP makes the sidecar write at once.
    const podIPs = [`10.1.0.${step}`];
    await pod.reportIPs(podIPs);
    const { child, logged, exited } = launch(pod, {
      podIPs,
      env: { KILL_AT_STEP: step },
      flags: ['--require', './test/support/kill-at-step.cjs'],
    });
    finished = (await Promise.race([logged('files published'), exited])) === 'logged';
    child.kill('SIGKILL');
    await exited;

    expect(pod.certificate().checkPrivateKey(createPrivateKey(pod.read('tls.key')))).toBe(true);
    expect(pod.read('tls-combined.pem')).toBe(pod.read('tls.key') + pod.read('tls.crt'));
    outcomes.add(pod.certificate().checkIP(podIPs[0]) ? 'new' : 'old');
    pod.startSidecar({ podIPs });
    expect(await pod.gate(podIPs, 30_000)).toBeUndefined();
  }
  expect(outcomes).toEqual(new Set(['old', 'new']));
});

test('its bundle holds neither Fastify nor the Kubernetes client', () => {
  const marks = (bundle) => ['FST_ERR_', 'KUBECONFIG'].filter((mark) => readFileSync(bundle, 'utf8').includes(mark));
  expect(marks('dist/issuer.cjs')).toHaveLength(2);
  expect(marks('dist/sidecar.cjs')).toEqual([]);
});
