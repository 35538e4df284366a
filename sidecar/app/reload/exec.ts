/** Has the container that the webhook made from the app's image run the command. */
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import {
  COMMAND_TIMEOUT_SECONDS,
  OUTPUT_FILE,
  REQUESTS_FILE,
  runnerName,
  STATUS_FILE,
} from '../../../shared/contract/reload-command.ts';
import type { ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import type { Context } from '../../context.ts';
import { StateStore } from '../../files/state-store.ts';
import { MAX_RELOAD_PAUSE_MS, type ReloadMethod } from './method.ts';
import { lastLines } from './output.ts';

const POLL_MS = 100;
/** The output ends after the command, and never if that has left a process behind. */
const OUTPUT_WAIT_MS = 2000;

const running = new WeakMap<Context, Promise<unknown>>();

export const execReload: ReloadMethod<ReloadOf<'exec'>> = {
  async attempt(_setting, { context, signal }) {
    // Newer files wait for the command to end, since it may be halfway through a change of the app.
    await running.get(context);
    signal.throwIfAborted();
    const run = runCommand(context);
    running.set(
      context,
      run.catch(() => {}),
    );
    await run;
  },
  maxPauseMs: MAX_RELOAD_PAUSE_MS,
  loadsFiles: true,
};

async function runCommand({ config, clock, signal }: Context): Promise<void> {
  const shared = new StateStore(config.runnerDirectory ?? '');
  const id = randomUUID();
  const waitFor = async (file: string, pattern: RegExp, ms: number): Promise<string | undefined> => {
    for (const deadline = clock.now() + ms; ; await clock.sleep(POLL_MS, signal)) {
      signal.throwIfAborted();
      const found = pattern.exec(shared.read(file))?.[1];
      if (found !== undefined || clock.now() >= deadline) return found;
    }
  };
  const send = (line: string): void => sendLine(shared.directory, line, runnerName(config.request.credential));

  send(id);
  const code = await waitFor(STATUS_FILE, new RegExp(`^${id} (\\d+)\n`), COMMAND_TIMEOUT_SECONDS * 1000);
  if (code === '0') return;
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
    throw new Error(`container ${runner}, which runs the command, is not running: see kubectl describe pod`, { cause });
  }
  try {
    writeSync(pipe, `${line}\n`);
  } finally {
    closeSync(pipe);
  }
}
