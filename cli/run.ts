/** Runs one command line to its outcome, whatever goes wrong. */

import { CommanderError } from 'commander';
import { ApiError } from '../kube/cluster.ts';
import { messageOf } from '../shared/values/errors.ts';
import { EXIT, Failure, type Outcome } from './outcome.ts';
import { createProgram, type Host } from './program.ts';
import { oneLine } from './text.ts';

const API_FIXES: Record<number, string> = {
  401: 'log in to the cluster again',
  403: 'ask for that right, or choose another --context',
};

export async function run(args: string[], host: Omit<Host, 'finish'>): Promise<Outcome> {
  let outcome: Outcome = { exitCode: EXIT.ok };
  const finish = (result: Outcome): void => {
    outcome = result;
  };
  return createProgram({ ...host, finish })
    .parseAsync(args, { from: 'user' })
    .then(() => outcome, outcomeOf);
}

/** What goes to standard error. */
export function messagesOf({ notes = [], warnings = [], errors = [] }: Omit<Outcome, 'exitCode'>): string {
  return [
    ...notes.map((text) => `note: ${text}`),
    ...warnings.map((text) => `warning: ${text}`),
    ...errors.map((text) => `error: ${text}`),
  ]
    .map((text) => `${oneLine(text)}\n`)
    .join('');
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
