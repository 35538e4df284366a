/** Readers for annotation values. Each gets trimmed text, and throws InvalidValue with what is allowed. */
import { posix } from 'node:path';
import { LIMITS } from '../contract/names.ts';
import { FILE_NAMES, type FileName, fileNameOf, type VerifyPort } from '../contract/sidecar-config.ts';
import { isObjectName } from '../values/dns.ts';
import { parseDuration } from '../values/duration.ts';
import { InvalidValue, quote } from '../values/errors.ts';
import { splitList, unique } from '../values/list.ts';
import { milliUnits } from '../values/quantity.ts';
import { formatNameEntry, NAME_ENTRY_FORMS, parseNameEntries } from './name-entry.ts';

export function keyword<T extends string>(allowed: readonly T[]): (text: string) => T {
  return (text) => {
    const found = allowed.find((word) => word === text.toLowerCase());
    if (found === undefined) throw new InvalidValue(`expected one of ${allowed.join(', ')}`);
    return found;
  };
}

export function listOf<T>(read: (item: string) => T, limit = 64): (text: string) => T[] {
  return (text) => {
    const items = splitList(text);
    if (items.length === 0 || items.length > limit) throw new InvalidValue(`expected a list of 1 to ${limit} items`);
    return unique(items.map(read));
  };
}

export function boolean(text: string): boolean {
  return keyword(['true', 'false'])(text) === 'true';
}

export function objectName(text: string): string {
  const name = text.toLowerCase();
  if (!isObjectName(name)) throw new InvalidValue('expected a Kubernetes name: letters, digits, "-" and "."');
  return name;
}

export function nameEntries(text: string): string[] {
  const entries = parseNameEntries(text);
  if (entries.length === 0) throw new InvalidValue(`expected a list of ${NAME_ENTRY_FORMS.join(', ')}`);
  return entries.map(formatNameEntry);
}

export function lifetime(text: string): number {
  const seconds = parseDuration(text);
  if (seconds < LIMITS.minLifetimeSeconds) throw new InvalidValue(`expected at least ${LIMITS.minLifetimeSeconds}s`);
  return seconds;
}

export function userId(text: string): number {
  return wholeNumber(text, 0, 2 ** 31 - 1, 'a numeric user ID');
}

export function port(text: string): number {
  return wholeNumber(text, 1, 65_535, 'a port number');
}

export function metricsPort(text: string): number | 'off' {
  return text.toLowerCase() === 'off' ? 'off' : wholeNumber(text, 1, 65_535, '"off", or a port number');
}

export function verifyPorts(text: string): VerifyPort[] | undefined {
  if (text.toLowerCase() === 'none') return undefined;
  const all = listOf(verifyPort, LIMITS.verifyPorts)(text);
  const ports = [...new Map(all.map((each) => [each.port, each])).values()];
  const clash = all.find((each) =>
    ports.some(({ port, protocol }) => port === each.port && protocol !== each.protocol),
  );
  if (clash) throw new InvalidValue(`port ${clash.port} is listed with two protocols`);
  return ports;
}

function verifyPort(text: string): VerifyPort {
  const [, number, protocol = 'tls'] = /^(\d+)\s*(?:\/\s*(postgres|mysql|nats))?$/.exec(text.toLowerCase()) ?? [];
  if (!number)
    throw new InvalidValue(
      'expected none, or a list of PORT, PORT/postgres, PORT/mysql or PORT/nats, such as 8443,5432/postgres',
    );
  return { port: port(number), protocol: protocol as VerifyPort['protocol'] };
}

export function verifyGrace(text: string): number {
  const seconds = parseDuration(text);
  if (seconds < 1 || seconds > 86_400) throw new InvalidValue('expected a duration from 1s to 24h');
  return seconds;
}

export function keyMode(text: string): number {
  const [, digits] = /^(?:0o?)?([4-7][0-7]{2})$/i.exec(text) ?? [];
  if (!digits) throw new InvalidValue('expected an octal mode that lets the owner read, such as 0600, 0640 or 0644');
  return Number.parseInt(digits, 8);
}

export function mountPath(text: string): string {
  const path = posix.normalize(text).replace(/\/$/, '');
  if (!path.startsWith('/') || /[:\p{Cc}]/u.test(path) || text.split('/').includes('..') || path.length > 1024) {
    throw new InvalidValue(
      'expected the absolute path of a folder other than /, without ".." or ":", such as /etc/tls',
    );
  }
  return path;
}

export function secretKey(text: string): { name: string; key: string } {
  const [, name, key] = /^([^/\s]+)\s*\/\s*([-.\w]{1,253})$/.exec(text) ?? [];
  if (!name || !key) throw new InvalidValue("expected SECRET/KEY, for a Secret in the pod's namespace");
  return { name: objectName(name), key };
}

export function storeAlias(text: string): string {
  if (/^[ -~]{1,64}$/.test(text)) return text;
  throw new InvalidValue('expected an alias of 1 to 64 ASCII characters, such as user');
}

export function fileNames(text: string): Partial<Record<FileName, string>> {
  const renames: Partial<Record<FileName, string>> = {};
  for (const item of listOf(String)(text)) {
    const [, from, to] = /^([^=\s]+)\s*=\s*((?!\.)[-.\w]{1,253})$/.exec(item) ?? [];
    if (!from || !to)
      throw new InvalidValue(
        `${quote(item)} is not FILE=NEW-NAME with a plain, visible file name, such as tls.crt=server.crt`,
      );
    const file = keyword(FILE_NAMES)(from);
    if (file in renames) throw new InvalidValue(`${file} is renamed twice`);
    renames[file] = to;
  }
  const names = FILE_NAMES.map((file) => fileNameOf({ fileNames: renames }, file));
  const clash = names.find((name, index) => names.indexOf(name) !== index);
  if (clash) throw new InvalidValue(`two files would be called ${clash}`);
  return renames;
}

/** Kerberos compares service names with their letter case, so it is kept. */
export function kerberosService(text: string): string {
  if (/^[A-Za-z][-\w]{0,62}$/.test(text)) return text;
  throw new InvalidValue(`${quote(text)} is not a Kerberos service name, such as HTTP or kafka`);
}

export function cpu(text: string): string {
  return quantity(text, 1, 'a CPU quantity, such as 100m or 0.5');
}

/** The floor catches `64m`, which Kubernetes reads as 0.064 bytes. */
export function memory(text: string): string {
  return quantity(text, 2 ** 20 * 1000, 'a memory quantity of at least 1Mi, such as 64Mi');
}

function quantity(text: string, leastMilliUnits: number, expected: string): string {
  const joined = text.replace(/(?<=\d) (?=[a-z])/i, '');
  const amount = milliUnits(joined);
  if (!Number.isFinite(amount) || amount < leastMilliUnits) throw new InvalidValue(`expected ${expected}`);
  return joined;
}

function wholeNumber(text: string, least: number, most: number, expected: string): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidValue(`expected ${expected} from ${least} to ${most}`);
}
