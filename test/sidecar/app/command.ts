/** A sidecar on the loopback rig, with the runner's script in a real shell beside it. */
import { spawn } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'vitest';
import { RUNNER_SCRIPT } from '../../../shared/contract/reload-command.ts';
import { eventually } from '../../support/rig.ts';
import { startClass } from '../../support/running-pods.ts';
import { LOCAL_IPS } from './app.ts';

/** A pod that reloads by `command`, which runs in a folder of its own. */
export async function startWithCommand(cleanUp, command, shell = ['sh'], annotations = {}) {
  const world = await startClass(cleanUp);
  const { rig, clock } = world;
  const [shared, work] = ['shared', 'work'].map((name) => mkdtempSync(join(tmpdir(), `podtls-${name}-`)));
  cleanUp(() => [shared, work].map((folder) => rmSync(folder, { recursive: true, maxRetries: 5 })));
  const pod = await rig.createPod({ annotations: { reload: `exec:${command}`, ...annotations } });
  const [config] = pod.config.credentials;
  config.runnerDirectory = shared;
  await pod.reportIPs(LOCAL_IPS);
  pod.startSidecar({ podIPs: LOCAL_IPS, clock });
  await pod.gate(LOCAL_IPS, 30_000);
  world.markStarted('web');
  /** Until the rehearsal, a failure is not reported. */
  const rehearse = () => world.renew(pod, 66_000);
  async function startRunner() {
    const args = [...shell.slice(1), '-c', RUNNER_SCRIPT, 'runner', shared, config.reload.command];
    const runner = spawn(shell[0], args, { cwd: work, stdio: 'ignore' });
    cleanUp(() => runner.kill('SIGKILL'));
    await eventually(() => expect(existsSync(join(shared, 'requests'))).toBe(true));
    return runner;
  }
  const failures = () => rig.events().filter(({ reason }) => reason === 'ReloadFailed');
  const failedWith = (text) =>
    world.soon(() => expect(failures()).toMatchObject([{ type: 'Warning', message: expect.stringMatching(text) }]));
  return {
    world,
    rig,
    pod,
    clock,
    work,
    startRunner,
    rehearse,
    failures,
    failedWith,
    read: (name) => readFileSync(join(work, name), 'utf8'),
  };
}
