/** Has the container that the webhook made from the app's image run the command. */
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import {
  COMMAND_TIMEOUT_SECONDS,
  OUTPUT_FILE,
  REQUESTS_FILE,
  runnerName,
  SIGNALLED_FILE,
  STATUS_FILE,
} from '../../../shared/contract/reload-command.ts';
import type { ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import type { Context } from '../../context.ts';
import { StateStore } from '../../files/state-store.ts';
import type { ReloadMethod } from './method.ts';
import { lastLines } from './output.ts';

const POLL_MS = 100;
/** The output ends after the command, and never if that has left a process behind in another group. */
const OUTPUT_WAIT_MS = 2000;

const SIGNALLED_ITSELF =
  'the command signalled PID 1, which is the shell of the reload container and not the app. ' +
  'A command cannot see the processes of the app, so use podtls.io/reload: signal:SIGNAL:PROCESS';

export const execReload: ReloadMethod<ReloadOf<'exec'>> = {
  attempt: (_setting, context) => runCommand(context),
  timeLimitMs: COMMAND_TIMEOUT_SECONDS * 1000,
};

async function runCommand({ config, clock, signal }: Context): Promise<void> {
  const shared = new StateStore(config.runnerDirectory ?? '');
  const id = randomUUID();
  const checkNotSignalled = (): void => {
    if (shared.read(SIGNALLED_FILE).startsWith(id)) throw new Error(SIGNALLED_ITSELF);
  };
  const waitFor = async (file: string, pattern: RegExp, ms: number): Promise<string | undefined> => {
    for (const deadline = clock.now() + ms; ; await clock.sleep(POLL_MS, signal)) {
      signal.throwIfAborted();
      checkNotSignalled();
      const found = pattern.exec(shared.read(file))?.[1];
      if (found !== undefined || clock.now() >= deadline) return found;
    }
  };
  const send = (line: string): void => sendLine(shared.directory, line, runnerName(config.request.credential));

  send(id);
  const code = await waitFor(STATUS_FILE, new RegExp(`^${id} (\\d+)\n`), execReload.timeLimitMs);
  if (code === '0') {
    // The shell may handle a signal only just after the command has ended.
    await clock.sleep(2 * POLL_MS, signal);
    checkNotSignalled();
    return;
  }
  if (code === undefined) send('');
  const output = lastLines((await waitFor(OUTPUT_FILE, new RegExp(`^([^]*)\n${id}\n`), OUTPUT_WAIT_MS)) ?? '');
  const end = code === undefined ? `was killed after ${COMMAND_TIMEOUT_SECONDS}s` : `exited with ${code}`;
  throw new Error(`the command ${end}${output && `: ${output}`}`);
}

function sendLine(directory: string, line: string, runner: string): void {
  let pipe: number;
  try {
    // Without O_NONBLOCK this would wait for a reader, and stop all renewals meanwhile.
    pipe = openSync(join(directory, REQUESTS_FILE), constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (cause) {
    // SIGTERM ends the shell, and the kubelet waits ever longer before it starts it again.
    if (new StateStore(directory).read(SIGNALLED_FILE).trim()) throw new Error(SIGNALLED_ITSELF);
    throw new Error(`container ${runner}, which runs the command, is not running: see kubectl describe pod`, { cause });
  }
  try {
    writeSync(pipe, `${line}\n`);
  } finally {
    closeSync(pipe);
  }
}
