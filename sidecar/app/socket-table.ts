/** The pod's TCP sockets, as the kernel lists them. Looking there sends the app nothing. */
import { readFileSync } from 'node:fs';
import { ipFromBytes } from '../../shared/values/ip.ts';

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
const [ESTABLISHED, LISTENING] = ['01', '0A'];

export interface SocketRow {
  local: { ip: string; port: number };
  remote: { ip: string; port: number };
  isListening: boolean;
  isEstablished: boolean;
  inode: string;
}

/** The sockets that listen or are connected. */
export function readSocketTable(): SocketRow[] {
  return TABLES.flatMap(rowsOf).flatMap((row) => {
    const [, local = '', remote = '', state, ...rest] = row.trim().split(/ +/);
    const [isListening, isEstablished] = [state === LISTENING, state === ESTABLISHED];
    if (!isListening && !isEstablished) return [];
    return { local: endpointOf(local), remote: endpointOf(remote), isListening, isEstablished, inode: rest[5] ?? '' };
  });
}

/** The kernel prints an address as 32-bit words. An IPv6 socket's IPv4 address comes back as IPv4. */
function endpointOf(text: string): SocketRow['local'] {
  const [words = '', port = ''] = text.split(':');
  const ip = ipFromBytes(Buffer.from(words, 'hex').swap32()) ?? '';
  return { ip: ip.replace(/^::ffff:(?=.*\.)/, ''), port: Number.parseInt(port, 16) };
}

function rowsOf(table: string): string[] {
  try {
    return readFileSync(table, 'utf8').trim().split('\n').slice(1);
  } catch {
    // A kernel without IPv6 has no table for it.
    return [];
  }
}
