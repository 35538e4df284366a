/** The runner's script in real shells, driven by the real sidecar. */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROUTES } from '../../../shared/contract/protocol.ts';
import { RUNNER_SCRIPT, STOPPING_SCRIPT } from '../../../shared/contract/reload-command.ts';
import { lastLines } from '../../../sidecar/app/reload/output.ts';
import { eventually, startRig } from '../../support/rig.ts';
import { metric, reissue } from './app.ts';
import { startWithCommand } from './command.ts';

const SHELLS = [['sh'], ['bash', '--posix'], ['busybox', 'sh']].filter(([name]) => !spawnSync(name, ['--help']).error);
const RELOADS = 'podtls_reloads_total';

test.concurrent.for(SHELLS)('%s runs the text unchanged, and ends on SIGTERM', async (shell, t) => {
  const text = `$HOME $(id) $$ "two  words" \\n é ,`;
  const { rig, pod, startRunner, read } = await startWithCommand(
    t.onTestFinished,
    `printf %s '${text}' >> said\n>>said echo ,`,
    shell,
  );
  const runner = await startRunner();
  for (const [index, service] of ['a', 'b'].entries()) {
    await reissue(rig, pod, service);
    await eventually(async () => expect(await metric(pod, RELOADS, 'success')).toBe(index + 1));
  }
  expect(read('said')).toBe(`${text},\n`.repeat(2));
  runner.kill('SIGTERM');
  expect(await once(runner, 'exit')).toEqual([0, null]);
});

test.concurrent("a failure's last lines are in one Event, until a retry succeeds", async (t) => {
  const command = 'test -e fixed && exit; seq 100000; echo "no such socket" >&2; exit 3';
  const { pod, clock, work, startRunner, rehearse, failures, failedWith } = await startWithCommand(
    t.onTestFinished,
    command,
  );
  await startRunner();
  await rehearse();
  await failedWith(/exited with 3: 99992\n[\d\n]*100000\nno such socket$/);
  await clock.advanceUntil(async () => expect(await metric(pod, RELOADS, 'failure')).toBeGreaterThan(2));
  expect(failures()).toHaveLength(1);
  writeFileSync(join(work, 'fixed'), '');
  await clock.advanceUntil(() => expect(failures()).toEqual([]), 45_000);
  expect(await metric(pod, RELOADS, 'success')).toBe(1);
});

test.runIf(process.platform === 'linux').for(SHELLS)(
  'in %s the time limit kills the command and its children',
  async (shell, t) => {
    const command = `trap '' TERM; echo waiting; sleep 100 & echo $! > child; wait`;
    const { rig, pod, clock, startRunner, rehearse, failedWith, read } = await startWithCommand(
      t.onTestFinished,
      command,
      shell,
    );
    await startRunner();
    await rehearse();
    const child = await eventually(() => /^\d+/.exec(read('child'))[0]);
    // Newer files do not make the failure void.
    await reissue(rig, pod, 'a');
    clock.advance(30_000);
    await failedWith(/was killed after 30s: waiting/);
    await eventually(() => expect(existsSync(`/proc/${child}/cwd`)).toBe(false));
  },
);

/** The script alone, with no sidecar. */
async function startBare(cleanUp, [shell, ...flags], command) {
  const folder = mkdtempSync(join(tmpdir(), 'podtls-runner-'));
  const runner = spawn(shell, [...flags, '-c', RUNNER_SCRIPT, 'runner', folder, command], {
    cwd: folder,
    stdio: 'ignore',
  });
  cleanUp(() => {
    runner.kill('SIGKILL');
    rmSync(folder, { recursive: true, maxRetries: 5 });
  });
  await eventually(() => existsSync(join(folder, 'requests')));
  return { runner, folder, read: (name) => readFileSync(join(folder, name), 'utf8') };
}

test.concurrent.for(SHELLS.flatMap((shell) => ['SIGQUIT', 'SIGUSR1', 'SIGWINCH'].map((signal) => [signal, ...shell])))(
  'the stop signal %s ends %s after the preStop hook, and not before',
  async ([signal, ...shell], t) => {
    const { runner, folder } = await startBare(t.onTestFinished, shell, 'true');
    runner.kill(signal);
    await eventually(() => existsSync(join(folder, 'signalled')));
    expect(runner.exitCode).toBe(null);
    spawnSync('sh', ['-c', STOPPING_SCRIPT, 'hook', folder]);
    runner.kill(signal);
    await eventually(() => expect(runner.exitCode).toBe(0));
  },
);

test.runIf(process.platform === 'linux').for(SHELLS)('in %s a child ends with its command', async (shell, t) => {
  const { folder, read } = await startBare(t.onTestFinished, shell, 'sleep 100 & echo $! > child; echo done');
  writeFileSync(join(folder, 'requests'), 'first\n');
  // The last line comes only when no process holds the output open.
  await eventually(() => expect([read('status'), read('output')]).toEqual(['first 0\n', 'done\n\nfirst\n']));
  await eventually(() => expect(existsSync(`/proc/${read('child').trim()}/cwd`)).toBe(false));
});

test.concurrent('a runner that is not running is named, and gets the command once it is', async (t) => {
  const { clock, startRunner, rehearse, failedWith, read } = await startWithCommand(t.onTestFinished, 'echo > ran');
  await rehearse();
  await failedWith(/container podtls-reload, which runs the command, is not running/);
  await startRunner();
  await clock.advanceUntil(() => read('ran'));
});

test.concurrent.for(SHELLS.flatMap((shell) => ['HUP', 'TERM'].map((signal) => [signal, ...shell])))(
  'a command that sends %s to the shell %s, as if that were the app, fails',
  async ([signal, ...shell], t) => {
    const { work, startRunner, rehearse, failedWith } = await startWithCommand(
      t.onTestFinished,
      `kill -${signal} $(cat pid)`,
      shell,
    );
    writeFileSync(join(work, 'pid'), `${(await startRunner()).pid}`);
    await rehearse();
    await failedWith(/signalled PID 1.*reload: signal:/);
  },
);

test.concurrent('a report about a credential that the pod lacks records nothing', async (t) => {
  const rig = await startRig({}, t.onTestFinished);
  const answer = await rig.call(ROUTES.reload, await rig.startPod(), { credential: 'other', failure: 'no' });
  expect([answer.status, rig.events()]).toEqual([400, []]);
});

test.each([
  ['a\n-----BEGIN PRIVATE KEY-----\nMIGH\n-----END PRIVATE KEY-----\nb', 'a\n[redacted]\nb'],
  ['GHAg\nEAMB\n-----END EC PRIVATE KEY-----\nb', '[redacted]\nb'],
  ['Bearer eyJhbGciOiJSUzI1NiJ9.eyJhdWQiOlsiYSJdfQ.c2ln-_ refused', 'Bearer [redacted] refused'],
  ['\x1b[31mred\x1b[0m\r\n\n\0', 'red'],
])('the output %j is shown as %j', (output, shown) => {
  expect(lastLines(output)).toBe(shown);
});
