import type { Reload, ReloadOf } from '../contract/sidecar-config.ts';
import { InvalidValue } from '../values/errors.ts';

const SIGNALS = ['HUP', 'USR1', 'USR2', 'INT', 'TERM', 'QUIT', 'WINCH'] as const;
const LOOPBACK = /^(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])$/;

/** What a reload method asks of the pod. The sidecar's part is in sidecar/app/reload/. */
export interface ReloadEffects<Setting extends Reload = Reload> {
  /** The sidecar tells the running app of new files. */
  tellsApp?: true;
  /** The issuer replaces the pod before its certificate expires: every time, or only if the app has not taken a new one. */
  evicts?: 'always' | 'ifStale';
  /** The pod gets one process namespace, and the sidecar runs as the app's user. */
  signalsProcess?: true;
  /** The pod gets a container from the app's image, which runs this command. */
  command?(setting: Setting): string;
}

interface ReloadDeclaration<Setting extends Reload> extends ReloadEffects<Setting> {
  /** For messages. */
  form: string;
  /** Whether the text is meant for this method. */
  matches(text: string): boolean;
  read(text: string): Setting;
}

export const RELOAD_METHODS: { [Kind in Reload['kind']]: ReloadDeclaration<ReloadOf<Kind>> } = {
  http: { form: 'http://127.0.0.1:PORT/PATH', matches: isUrl, read: (text) => hook(new URL(text)), tellsApp: true },
  signal: {
    form: 'signal:SIGNAL:PROCESS',
    matches: (text) => /^signal\s*:/i.test(text),
    read: signal,
    tellsApp: true,
    signalsProcess: true,
  },
  exec: {
    form: 'exec:COMMAND',
    matches: (text) => /^\s*exec\s*:/i.test(text),
    read: command,
    tellsApp: true,
    command: (setting) => setting.command,
  },
  evict: { form: 'evict', matches: (text) => /^evict$/i.test(text), read: () => ({ kind: 'evict' }), evicts: 'always' },
  auto: { form: 'auto', matches: (text) => /^auto$/i.test(text), read: () => ({ kind: 'auto' }), evicts: 'ifStale' },
};

export function methodOf(setting: Reload | undefined): ReloadEffects {
  return setting ? RELOAD_METHODS[setting.kind] : {};
}

/** The command that the pod's reload container runs, if it needs one. */
export function reloadCommandOf(setting: Reload | undefined): string | undefined {
  return setting && methodOf(setting).command?.(setting);
}

export function reload(text: string): Reload | undefined {
  if (text.toLowerCase() === 'none') return undefined;
  const methods = Object.values(RELOAD_METHODS);
  const method = methods.find(({ matches }) => matches(text));
  if (!method) throw new InvalidValue(`expected ${methods.map(({ form }) => form).join(', ')} or none`);
  return method.read(text);
}

function command(text: string): ReloadOf<'exec'> {
  const typed = text.slice(text.indexOf(':') + 1);
  if (!typed.trim())
    throw new InvalidValue('expected exec:COMMAND, such as exec:redis-cli config set tls-cert-file FILE');
  if (typed.includes('\0')) throw new InvalidValue('a command cannot hold a NUL character');
  return { kind: 'exec', command: typed };
}

function isUrl(text: string): boolean {
  return /^https?:\/\/\S+$/i.test(text) && URL.canParse(text);
}

function signal(text: string): ReloadOf<'signal'> {
  const [, typed = '', process = ''] = /^\w+\s*:\s*(\w+)\s*:\s*([^\s/,]{1,255})$/.exec(text) ?? [];
  const name = SIGNALS.find((known) => known === typed.toUpperCase().replace(/^SIG/, ''));
  if (!name) {
    throw new InvalidValue(
      `expected signal:SIGNAL:PROCESS, with one of ${SIGNALS.join(', ')} and a process name without a path, such as signal:HUP:nginx`,
    );
  }
  return { kind: 'signal', signal: `SIG${name}`, process };
}

function hook(url: URL): ReloadOf<'http'> {
  if (!LOOPBACK.test(url.hostname))
    throw new InvalidValue('the hook must be on loopback: 127.0.0.1, [::1] or localhost');
  if (url.username || url.password) throw new InvalidValue('the hook must not hold a user name or password');
  return { kind: 'http', url: url.href };
}
