/** The shipped bundle as the init container's process. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { timestamp } from '../../shared/process/clock.ts';
import { eventually, POD_IPS, startRig } from '../support/rig.ts';

async function oncePod(annotations, cleanUp) {
  const rig = await startRig({}, cleanUp);
  const pod = await rig.createPod({ annotations: { mode: 'once', ...annotations } });
  await pod.reportIPs(POD_IPS);
  const messageFile = join(pod.config.stateDirectory, 'termination-log');
  const config = JSON.stringify({ ...pod.config, once: { messageFile } });
  const launch = () => {
    const child = spawn(process.execPath, ['dist/sidecar.cjs'], {
      env: { PODTLS_CONFIG: config, PODTLS_POD_IPS: POD_IPS.join() },
    });
    cleanUp(() => child.kill('SIGKILL'));
    const run = { child, log: '', exited: once(child, 'exit') };
    child.stdout.on('data', (text) => {
      run.log += text;
    });
    return run;
  };
  return { rig, pod, launch, message: () => readFileSync(messageFile, 'utf8') };
}

test.concurrent('it waits for the last credential, says why, notes each expiry and exits', async (context) => {
  const annotations = { 'peer.podtls.io/class': 'late', 'roots.podtls.io/trust-only': 'true' };
  const { rig, pod, launch, message } = await oncePod(annotations, context.onTestFinished);
  const run = launch();
  await eventually(() => expect(run.log).toContain('ClassNotFound'));
  await eventually(() => expect(rig.events().map(({ reason }) => reason)).toContain('ClassNotFound'));
  expect(run.child.exitCode).toBeNull();

  rig.putClass('late');
  expect(await run.exited).toEqual([0, null]);
  const line = (name) =>
    `podtls credential "${name}" expires at ${timestamp(Date.parse(pod.certificate(name).validTo))}\n`;
  expect(message().replace(/.* has the .*\n/g, '')).toBe(line('default') + line('peer'));
  expect(message()).toContain(`"peer" has the serial ${pod.certificate('peer').serialNumber}\n`);
  expect(message()).toMatch(/"roots" has the bundle \w{16}\n/);
  expect(pod.read('ca.crt', 'roots')).toContain('BEGIN CERTIFICATE');

  // Run again, it needs no issuer while the files are good.
  await rig.stop();
  expect(await launch().exited).toEqual([0, null]);
});

test.concurrent('an outage does not end it, and SIGTERM does not let the app start', async (context) => {
  const { rig, launch } = await oncePod({}, context.onTestFinished);
  await rig.stop();
  const run = launch();
  await eventually(() => expect(run.log).toContain('ECONNREFUSED'));
  expect(run.child.exitCode).toBeNull();
  run.child.kill('SIGTERM');
  expect(await run.exited).toEqual([1, null]);
});
