/**
 * How the sidecar has a command run in the app's image. The webhook adds a container that runs RUNNER_SCRIPT, and
 * the two share a folder that no other container sees.
 */
import { DEFAULT_CREDENTIAL } from './names.ts';

export const COMMAND_TIMEOUT_SECONDS = 30;

/** A named pipe. Each line ends the command that still runs, if any. A line that is not empty is the ID of a new run. */
export const REQUESTS_FILE = 'requests';
/** Holds `ID EXIT-CODE` once the command has ended. */
export const STATUS_FILE = 'status';
/** Holds the end of the output, then a line with the ID, once all that the command started has closed it. */
export const OUTPUT_FILE = 'output';
/** Holds the ID of the latest run at the time that the shell itself last got a signal. */
export const SIGNALLED_FILE = 'signalled';
/** Exists once the kubelet has begun to stop the container. */
const STOPPING_FILE = 'stopping';

/** The container's preStop hook, for `sh -c SCRIPT NAME FOLDER`. */
export const STOPPING_SCRIPT = `: >"$1/${STOPPING_FILE}"`;

/**
 * For `sh -c SCRIPT NAME FOLDER COMMAND`, in any POSIX shell. It is PID 1, and so needs the trap to end with a Job.
 * The pipe is open for writing too, so that reading it blocks and never ends. setsid gives the command a process
 * group, so that its children end with it. One that has left the group ends at the next request, if the shell has the
 * container to itself. A command that takes PID 1 for the app, as `nginx -s reload` does,
 * signals this shell and exits with 0, so the shell notes each signal. The image's STOPSIGNAL may be
 * any of those, and the preStop hook tells the two apart. 30 and 37 are SIGPWR and SIGRTMIN+3, which init systems use.
 * bash runs its trap for SIGWINCH only when `read` returns, so there it has a timeout.
 */
export const RUNNER_SCRIPT = `podtls_note='echo "$podtls_last" >"$podtls_folder/${SIGNALLED_FILE}"'; podtls_folder=$1
trap '[ ! -e "$podtls_folder/${STOPPING_FILE}" ] || exit 0; '"$podtls_note" HUP QUIT ABRT USR1 USR2 WINCH 30 37 2>/dev/null
trap "$podtls_note; exit 0" TERM INT
rm -f "$1/${REQUESTS_FILE}" "$1/${STOPPING_FILE}" "$1/pid"; mkfifo -m 622 "$1/${REQUESTS_FILE}" || exit
exec 3<>"$1/${REQUESTS_FILE}"
while :; do
  read -r \${BASH_VERSION:+-t 1} podtls_run <&3 || continue
  { read -r podtls_pid <"$1/pid" && { kill -9 "-$podtls_pid" || kill -9 "$podtls_pid"; }; } 2>/dev/null
  [ -n "$podtls_run" ] || continue
  [ $$ != 1 ] || kill -9 -1 2>/dev/null
  podtls_last=$podtls_run; rm -f "$1/${OUTPUT_FILE}"
  {
    $(command -v setsid) sh -c "$2" </dev/null 2>&1 3<&- &
    echo $! >"$1/pid"; wait $!; podtls_code=$?; kill -9 "-$!" 2>/dev/null; : >"$1/pid"
    echo "$podtls_run $podtls_code" >"$1/${STATUS_FILE}"
  } | { tail -c 4096; printf '\\n%s\\n' "$podtls_run"; } >"$1/${OUTPUT_FILE}" &
done`;

const RUNNER = 'podtls-reload';

/** The name of the container that runs a credential's command, and of the volume that it shares with the sidecar. */
export function runnerName(credential: string): string {
  return credential === DEFAULT_CREDENTIAL ? RUNNER : `${RUNNER}-${credential}`;
}

export function isRunnerName(name: string): boolean {
  return name === RUNNER || name.startsWith(`${RUNNER}-`);
}

interface ContainerStatus {
  name: string;
  state?: { waiting?: { message?: string }; terminated?: { message?: string } };
  lastState?: { terminated?: { message?: string } };
}

/** containerd, CRI-O and the shell itself each have their own words for it. */
const NO_SHELL = /[`"]sh[`"].*(not found|no such file)|mkfifo.*not found/i;

/** The runner, if any, that cannot start because its image has no shell. */
export function runnerWithoutShell(statuses: ContainerStatus[] = []): string | undefined {
  return statuses.find(({ name, state, lastState }) => {
    const messages = [state?.waiting, state?.terminated, lastState?.terminated].map((each) => each?.message ?? '');
    return isRunnerName(name) && messages.some((message) => NO_SHELL.test(message));
  })?.name;
}

export function explainNoShell(runner: string): string {
  return (
    `container ${runner} cannot start, and holds back the pod: reload by command needs sh and mkfifo, and the app's image lacks them. ` +
    'Set podtls.io/reload-container to a container whose image has a shell, or reload by a hook, a signal or eviction'
  );
}
