import { constants } from 'node:os';
import { basename, join } from 'node:path';
import { connectDirectly, contextNames } from './cluster/kubeconfig.ts';
import { connectThroughKubectl } from './cluster/kubectl.ts';
import { COMPLETE_COMMAND } from './completion/scripts.ts';
import { EXIT, Failure } from './outcome.ts';
import { messagesOf, run } from './run.ts';

async function main(): Promise<void> {
  const interrupted = new AbortController();
  // A reader such as head may leave early.
  process.stdout.on('error', (error: NodeJS.ErrnoException) =>
    interrupted.abort(error.code === 'EPIPE' ? 'SIGPIPE' : error),
  );
  const calledAs = basename(process.argv[1] ?? '');
  // kubectl completes a plug-in's arguments by running kubectl_complete-NAME.
  const before = calledAs.startsWith('kubectl_complete-') ? [COMPLETE_COMMAND, '--'] : [];
  const outcome = await run([...before, ...process.argv.slice(2)], {
    name: calledAs.startsWith('kubectl-') ? 'kubectl podtls' : 'podtls',
    connect: (flags) => connectThroughKubectl(flags) ?? connectDirectly(flags, process.env),
    contexts: (flags) => contextNames(flags, process.env),
    chartDirectory: join(__dirname, '..', 'charts', 'podtls'),
    stdin: () => process.stdin,
    isTerminal: process.stdout.isTTY,
    say: (line) => process.stdout.write(`${line}\n`),
    async write(text) {
      const failure = await write(process.stdout, text);
      if (failure?.code === 'EPIPE') process.exit(128 + constants.signals.SIGPIPE);
      if (failure) throw new Failure(EXIT.usage, `cannot write the output: ${failure.message}`);
    },
    progress: process.stderr.isTTY ? showProgress : undefined,
    interruption() {
      for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(name, () => interrupted.abort(name));
      return interrupted.signal;
    },
  });

  const signal = constants.signals[interrupted.signal.reason as NodeJS.Signals];
  if (signal) process.exit(128 + signal);
  const { exitCode, stdout = '', errors = [] } = outcome;
  const failure = await write(process.stdout, stdout);
  const isLost = failure && failure.code !== 'EPIPE';
  if (isLost) errors.push(`cannot write the output: ${failure.message}`);
  await write(process.stderr, messagesOf({ ...outcome, errors }));
  // API calls that ran in parallel with a failed call may still be open.
  process.exit(isLost ? EXIT.usage : exitCode);
}

/** The cursor goes back to the start, so that whatever is printed next takes the line. */
function showProgress(text: string): void {
  process.stderr.clearLine(1);
  if (text) process.stderr.write(`${text}\r`);
}

/** Resolves once the text is out, since a pipe takes it only piece by piece. */
function write(stream: NodeJS.WriteStream, text: string | Buffer): Promise<NodeJS.ErrnoException | null | undefined> {
  return new Promise((resolve) => stream.write(text, resolve));
}

void main();
