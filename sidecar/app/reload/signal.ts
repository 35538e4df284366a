import { readdirSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { basename } from 'node:path';
import type { ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import { PROBE_SCRIPT } from '../../../shared/contract/sidecar-config.ts';
import { unique } from '../../../shared/values/list.ts';
import type { ReloadMethod } from './method.ts';

interface Process {
  pid: number;
  parent: number;
  names: string[];
  /** The real and the saved user ID. A sender without capabilities must be one of them. */
  users: number[];
  /** A bit for each signal that the process catches, or blocks in order to wait for it. */
  handled: bigint;
}

/** Signals that are meant to end the app, so that it restarts on the new files. */
const ENDING: NodeJS.Signals[] = ['SIGTERM', 'SIGINT', 'SIGQUIT'];
const PLAIN_NAME = /^[-+.\w]{1,64}$/;
const MAX_LISTED_NAMES = 12;

export const signalReload: ReloadMethod<ReloadOf<'signal'>> = {
  attempt: async (setting) => signalTopmost(setting.process, setting.signal),
  timeLimitMs: 0,
  // Nothing shows when the app has finished, and slapd can crash on a handshake during its reload.
  afterMs: 1000,
  restartsApp: ({ signal }) => ENDING.includes(signal),
};

/** Signals each process of that name that has no ancestor of that name: nginx's master, and not its workers. `name` may be several, as in `httpd|apache2`. */
export function signalTopmost(name: string, signal: NodeJS.Signals): void {
  const processes = new Map(listProcesses().map((each) => [each.pid, each]));
  const isNamed = (each: Process): boolean => name.split('|').some((one) => each.names.includes(one));
  const hasNamedAncestor = ({ parent }: Process): boolean => {
    const above = processes.get(parent);
    return above !== undefined && (isNamed(above) || hasNamedAncestor(above));
  };
  const topmost = [...processes.values()].filter((each) => isNamed(each) && !hasNamedAncestor(each));
  if (topmost.length === 0)
    throw new Error(`no process named ${name} is running${otherNames([...processes.values()])}`);

  // An app that is still starting has no handler yet, and the signal would kill it.
  const bit = 1n << BigInt(constants.signals[signal] - 1);
  const ready = topmost.filter(({ handled }) => ENDING.includes(signal) || (handled & bit) !== 0n);
  if (ready.length === 0) throw new Error(`the process ${name} does not handle ${signal}`);
  const isOurs = ({ users }: Process): boolean => users.some((user) => user === process.getuid?.());
  for (const { pid } of ready.filter(isOurs)) process.kill(pid, signal);
  const foreign = ready.find((each) => !isOurs(each));
  if (foreign) {
    const [user] = foreign.users;
    throw new Error(
      `the process ${name} runs as user ${user}, and only that user may signal it: set podtls.io/run-as-user to "${user}"`,
    );
  }
}

/** The names that a user could give in its place, from the oldest processes. A title that a program has set is no name, and may hold a secret. */
function otherNames(processes: Process[]): string {
  const names = unique(processes.toSorted((a, b) => a.pid - b.pid).flatMap(({ names }) => names)).filter((name) =>
    PLAIN_NAME.test(name),
  );
  if (names.length === 0) return '';
  return ` (the pod runs ${names.slice(0, MAX_LISTED_NAMES).sort().join(', ')}${names.length > MAX_LISTED_NAMES ? ' and more' : ''})`;
}

/** Leaves out the pod's pause process, the sidecar and its probe. */
function listProcesses(): Process[] {
  const pids = readdirSync('/proc').map(Number);
  return pids.filter((pid) => pid > 1 && pid !== process.pid).flatMap((pid) => readProcess(pid) ?? []);
}

function readProcess(pid: number): Process | undefined {
  try {
    const status = readFileSync(`/proc/${pid}/status`, 'utf8');
    const [command = '', script] = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
    const field = (key: string): string => new RegExp(`^${key}:\\s*(.*)$`, 'm').exec(status)?.[1] ?? '';
    if (field('State').startsWith('Z') || script === PROBE_SCRIPT) return undefined;
    const [real, , saved] = field('Uid').split('\t');
    return {
      pid,
      parent: Number(field('PPid')),
      // The kernel's name is cut at 15 characters, and some programs put their thread's name there.
      names: [field('Name'), basename(command)],
      users: [real, saved].map(Number),
      handled: BigInt(`0x${field('SigCgt')}`) | BigInt(`0x${field('SigBlk')}`),
    };
  } catch {
    return undefined; // It ended while we looked.
  }
}
