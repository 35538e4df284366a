/** The candidates for the last word of a command line, from the command's own definitions and from the cluster. */
import { homedir } from 'node:os';
import type { Command } from 'commander';
import { CLASSES, NAMESPACES, PODS } from '../../kube/resources.ts';
import type { Clock } from '../../shared/process/clock.ts';
import { Client, type Connection } from '../cluster/client.ts';
import type { ClusterFlags } from '../cluster/kubeconfig.ts';
import { POD_KIND } from '../cluster/targets.ts';
import { findKind, WORKLOAD_KINDS } from '../cluster/workloads.ts';
import { optionsOf, type Position, positionOf } from './position.ts';
import { DIRECTIVES, type Directive } from './scripts.ts';

interface Sources {
  connect(flags: ClusterFlags): Connection;
  contexts(flags: ClusterFlags): string[];
}

interface Answer {
  candidates: { value: string; description?: string }[];
  directive: Directive;
}

/** A shell is frozen while it waits. */
const CLUSTER_MS = 4000;
const NOTHING: Answer = { candidates: [], directive: 'words' };

/** It never fails: without a cluster, or the right to list something, there are no candidates. */
export async function complete(program: Command, words: string[], sources: Sources, clock: Clock): Promise<string> {
  const position = positionOf(program, words);
  const timer = new AbortController();
  const { candidates, directive } = await Promise.race([
    answerAt(position, sources).catch(() => NOTHING),
    clock.sleep(CLUSTER_MS, timer.signal).then(() => NOTHING),
  ]);
  timer.abort();
  const lines = candidates
    .filter(({ value }) => value.startsWith(position.typed) && !/\p{Cc}/u.test(value))
    .map(({ value, description }) => (description ? `${value}\t${description}` : value));
  return `${[...new Set(lines), `:${DIRECTIVES[directive]}`].join('\n')}\n`;
}

async function answerAt({ command, flags: given, typed, slot }: Position, sources: Sources): Promise<Answer> {
  if (!slot) return typed.startsWith('-') ? flagsOf(command) : subcommandsOf(command);
  if (slot.argChoices) return wordsOf(slot.argChoices);
  if ('flags' in slot && slot.flags.endsWith('<path>')) return { candidates: [], directive: 'files' };

  // The shell passes the words as they were typed, so a ~ is still there.
  const flags = { ...given, kubeconfig: given.kubeconfig?.replace(/^~(?=\/)/, homedir) };
  const connect = (): Client => new Client(sources.connect(flags));
  switch (slot.name()) {
    case 'context':
      return wordsOf(sources.contexts(flags));
    case 'namespace':
    case 'podtls-namespace':
      return wordsOf(await connect().names(NAMESPACES));
    case 'class':
      return wordsOf(await connect().names(CLASSES));
    case 'target':
      return targetsOf(connect(), given.namespace, typed);
    default:
      return NOTHING;
  }
}

function flagsOf(command: Command): Answer {
  const candidates = optionsOf(command).flatMap(({ long, short, description }) =>
    [long, short].flatMap((value) => (value ? { value, description } : [])),
  );
  return { candidates, directive: 'words' };
}

function subcommandsOf(command: Command): Answer {
  const inner = command.createHelp().visibleCommands(command);
  return {
    candidates: inner.map((each) => ({ value: each.name(), description: each.description() })),
    directive: 'words',
  };
}

/** Pods by their names, and after `KIND/` the objects of that kind. */
async function targetsOf(client: Client, namespace: string | undefined, typed: string): Promise<Answer> {
  const prefix = typed.slice(0, typed.indexOf('/') + 1);
  const resource = !prefix || POD_KIND.test(prefix.slice(0, -1)) ? PODS : findKind(prefix.slice(0, -1));
  if (!resource) return NOTHING;
  const names = (await client.names(resource, namespace ?? client.namespace)).map((name) => prefix + name);
  if (prefix || names.some((name) => name.startsWith(typed))) return wordsOf(names);
  return { ...wordsOf(WORKLOAD_KINDS.map(({ short }) => `${short}/`)), directive: 'prefixes' };
}

function wordsOf(values: readonly string[]): Answer {
  return { candidates: values.map((value) => ({ value })), directive: 'words' };
}
