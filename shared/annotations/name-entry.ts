/** The entries of the `names` option. The webhook checks them, and the issuer checks them again. */
import { LIMITS } from '../contract/names.ts';
import { isDnsLabel, isDnsName, normalizeDnsName } from '../values/dns.ts';
import { InvalidValue, quote } from '../values/errors.ts';
import { canonicalIp } from '../values/ip.ts';
import { splitList, unique } from '../values/list.ts';

export const POD_PLACEHOLDER = '{pod}';

interface EntrySyntax {
  /** What a class must list in `spec.allow.names`. */
  permission: string;
  /** Whether the entry may stand without a value. */
  bare: boolean;
  value?: { placeholder: string; read(text: string): string };
}

const ENTRIES = {
  pod: { permission: 'pod', bare: true },
  services: { permission: 'services', bare: true },
  service: { permission: 'services', bare: false, value: { placeholder: 'SERVICE', read: localName } },
  spiffe: { permission: 'spiffe', bare: true },
  node: { permission: 'node', bare: true },
  external: { permission: 'external', bare: true, value: { placeholder: 'SERVICE', read: localName } },
  'listener-volume': { permission: 'listener-volume', bare: false, value: { placeholder: 'VOLUME', read: localName } },
  dns: { permission: 'dns', bare: false, value: { placeholder: 'NAME', read: hostName } },
  ip: { permission: 'ip', bare: false, value: { placeholder: 'ADDRESS', read: address } },
} as const satisfies Record<string, EntrySyntax>;

export type NameKind = keyof typeof ENTRIES;

export type NamePermission = (typeof ENTRIES)[NameKind]['permission'];

export const NAME_PERMISSIONS: NamePermission[] = unique(Object.values(ENTRIES).map(({ permission }) => permission));

export interface NameEntry {
  kind: NameKind;
  value?: string;
}

/** Every form that an entry can take, such as `external` and `external=SERVICE`. */
export const NAME_ENTRY_FORMS: string[] = Object.entries<EntrySyntax>(ENTRIES).flatMap(([kind, { bare, value }]) => [
  ...(bare ? [kind] : []),
  ...(value ? [`${kind}=${value.placeholder}`] : []),
]);

export function parseNameEntry(text: string): NameEntry {
  const [keyword = '', ...rest] = text.split('=');
  const kind = keyword.trim().toLowerCase();
  if (isNameKind(kind)) {
    const { bare, value }: EntrySyntax = ENTRIES[kind];
    if (bare && rest.length === 0) return { kind };
    if (value && rest.length > 0) return { kind, value: value.read(rest.join('=').trim().toLowerCase()) };
  }
  throw new InvalidValue(`${quote(text)} is not one of ${NAME_ENTRY_FORMS.join(', ')}`);
}

export function permissionFor({ kind }: NameEntry): NamePermission {
  return ENTRIES[kind].permission;
}

export function formatNameEntry({ kind, value }: NameEntry): string {
  return value === undefined ? kind : `${kind}=${value}`;
}

/** Reads a typed list into canonical entries, without repeats. */
export function parseNameEntries(text: string): NameEntry[] {
  const items = splitList(text);
  if (items.length > LIMITS.nameEntries) throw new InvalidValue(`at most ${LIMITS.nameEntries} entries are allowed`);
  return unique(items.map((item) => formatNameEntry(parseNameEntry(item)))).map(parseNameEntry);
}

function isNameKind(kind: string): kind is NameKind {
  return Object.hasOwn(ENTRIES, kind);
}

function localName(text: string): string {
  if (isDnsLabel(text.replaceAll(POD_PLACEHOLDER, 'p'))) return text;
  throw new InvalidValue(
    `${quote(text)} is not a name in the pod's own namespace: letters, digits, "-" and ${POD_PLACEHOLDER} are allowed`,
  );
}

function hostName(text: string): string {
  const name = normalizeDnsName(text);
  if (name.includes('*')) throw new InvalidValue(`${quote(text)} is a wildcard name, which podtls never issues`);
  if (canonicalIp(name)) throw new InvalidValue(`${quote(text)} is an IP address: write ip=${name}`);
  if (isDnsName(name.replaceAll(POD_PLACEHOLDER, 'p'))) return name;
  throw new InvalidValue(
    `${quote(text)} is not a host name: letters, digits, "-", "." and ${POD_PLACEHOLDER} are allowed (write xn-- for other scripts)`,
  );
}

function address(text: string): string {
  const ip = canonicalIp(text.replace(/^\[(.*)\]$/, '$1'));
  if (ip) return ip;
  throw new InvalidValue(`${quote(text)} is not one IPv4 or IPv6 address`);
}
