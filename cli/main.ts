import { constants } from 'node:os';
import { basename, join } from 'node:path';
import { CommanderError } from 'commander';
import { ApiError } from '../kube/cluster.ts';
import { messageOf } from '../shared/values/errors.ts';
import { EXIT, Failure, type Outcome } from './outcome.ts';
import { createProgram } from './program.ts';
import { oneLine } from './text.ts';

const API_FIXES: Record<number, string> = {
  401: 'log in to the cluster again',
  403: 'ask for that right, or choose another --context',
};

async function main(): Promise<void> {
  const interrupted = new AbortController();
  // A reader such as head may leave early.
  process.stdout.on('error', (error: NodeJS.ErrnoException) =>
    interrupted.abort(error.code === 'EPIPE' ? 'SIGPIPE' : error),
  );
  let outcome: Outcome = { exitCode: EXIT.ok };
  const program = createProgram({
    name: basename(process.argv[1] ?? '').startsWith('kubectl-') ? 'kubectl podtls' : 'podtls',
    environment: process.env,
    chartDirectory: join(__dirname, '..', 'charts', 'podtls'),
    stdin: () => process.stdin,
    isTerminal: process.stdout.isTTY,
    say: (line) => process.stdout.write(`${line}\n`),
    interruption() {
      for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(name, () => interrupted.abort(name));
      return interrupted.signal;
    },
    finish(result) {
      outcome = result;
    },
  });
  await program.parseAsync().catch((error) => {
    outcome = outcomeOf(error);
  });

  const signal = constants.signals[interrupted.signal.reason as NodeJS.Signals];
  if (signal) process.exit(128 + signal);
  const { exitCode, stdout = '', notes = [], warnings = [], errors = [] } = outcome;
  const failure = await write(process.stdout, stdout);
  const isLost = failure && failure.code !== 'EPIPE';
  if (isLost) errors.push(`cannot write the output: ${failure.message}`);
  const messages = [
    ...notes.map((text) => `note: ${text}`),
    ...warnings.map((text) => `warning: ${text}`),
    ...errors.map((text) => `error: ${text}`),
  ];
  await write(process.stderr, messages.map((text) => `${oneLine(text)}\n`).join(''));
  // API calls that ran in parallel with a failed call may still be open.
  process.exit(isLost ? EXIT.usage : exitCode);
}

function outcomeOf(error: unknown): Outcome {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return { exitCode: error.exitCode === 0 ? EXIT.ok : EXIT.usage };
  if (error instanceof Failure) return { exitCode: error.exitCode, errors: [error.message] };
  if (error instanceof ApiError) {
    return { exitCode: EXIT.cluster, errors: [`${error.message}: ${API_FIXES[error.status] ?? 'try again'}`] };
  }
  return { exitCode: EXIT.internal, errors: [`${messageOf(error)}. This is a bug in podtls: please report it`] };
}

/** Resolves once the text is out, since a pipe takes it only piece by piece. */
function write(stream: NodeJS.WriteStream, text: string | Buffer): Promise<NodeJS.ErrnoException | null | undefined> {
  return new Promise((resolve) => stream.write(text, resolve));
}

void main();
