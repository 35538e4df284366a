import { InvalidValue } from '../errors.ts';
import type { Reload } from '../sidecar-config.ts';

const SIGNALS = ['HUP', 'USR1', 'USR2', 'INT', 'TERM', 'QUIT', 'WINCH'] as const;
const LOOPBACK = /^(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])$/;

export function reload(text: string): Reload | undefined {
  const word = text.toLowerCase();
  if (word === 'none') return undefined;
  if (word === 'evict') return { kind: 'evict' };
  if (/^signal\s*:/.test(word)) return signal(text);
  if (/^https?:\/\/\S+$/.test(word) && URL.canParse(text)) return hook(new URL(text));
  throw new InvalidValue('expected http://127.0.0.1:PORT/PATH, signal:SIGNAL:PROCESS, evict or none');
}

function signal(text: string): Reload {
  const [, typed = '', process = ''] = /^\w+\s*:\s*(\w+)\s*:\s*([^\s/,]{1,255})$/.exec(text) ?? [];
  const name = SIGNALS.find((known) => known === typed.toUpperCase().replace(/^SIG/, ''));
  if (!name) {
    throw new InvalidValue(
      `expected signal:SIGNAL:PROCESS, with one of ${SIGNALS.join(', ')} and a process name without a path, such as signal:HUP:nginx`,
    );
  }
  return { kind: 'signal', signal: `SIG${name}`, process };
}

function hook(url: URL): Reload {
  if (!LOOPBACK.test(url.hostname))
    throw new InvalidValue('the hook must be on loopback: 127.0.0.1, [::1] or localhost');
  if (url.username || url.password) throw new InvalidValue('the hook must not hold a user name or password');
  return { kind: 'http', url: url.href };
}
