/** The names and extensions of a podtls certificate, written and read. CSRs and certificates share them. */
import { ipFromBytes, ipToBytes } from '../values/ip.ts';
import {
  bits,
  bytesOf,
  childrenOf,
  type Der,
  decode,
  implicit,
  octets,
  oid,
  oidOf,
  sequence,
  TRUE,
  tagOf,
} from './der.ts';
import type { SubjectName } from './subject.ts';

export const USAGES = ['server', 'client'] as const;
export type Usage = (typeof USAGES)[number];

/** Subject alternative names: DNS names normalised, IPs canonical. */
export interface Names {
  dnsNames: string[];
  ips: string[];
  uris: string[];
}

export interface Identity extends Names, SubjectName {}

export const OID = {
  subjectKeyId: '2.5.29.14',
  keyUsage: '2.5.29.15',
  altNames: '2.5.29.17',
  basicConstraints: '2.5.29.19',
  nameConstraints: '2.5.29.30',
  authorityKeyId: '2.5.29.35',
  extendedKeyUsage: '2.5.29.37',
  extensionRequest: '1.2.840.113549.1.9.14',
} as const;

export const USAGE_OIDS: Record<Usage, string> = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' };

const ENCODED = new Map<string, Der>([...Object.values(OID), ...Object.values(USAGE_OIDS)].map((id) => [id, oid(id)]));
const identifier = (id: string): Der => ENCODED.get(id) ?? oid(id);

/** Bits of the first byte of the key usage extension. */
export const KEY_USAGE = { digitalSignature: 0x80, keyEncipherment: 0x20, keyCertSign: 0x04, crlSign: 0x02 } as const;

const NAME_TAGS = { dns: 2, uri: 6, ip: 7 } as const;

/** All names in one list, for comparing and for messages. */
export function listNames({ dnsNames, ips, uris }: Names): string[] {
  return [...dnsNames.map((name) => `DNS:${name}`), ...ips.map((ip) => `IP:${ip}`), ...uris.map((uri) => `URI:${uri}`)];
}

export function extension(id: string, value: Der, critical = false): Der {
  return sequence(identifier(id), ...(critical ? [TRUE] : []), octets(value));
}

export function keyUsageExtension(flags: number): Der {
  const trailingZeros = 31 - Math.clz32(flags & -flags);
  return extension(OID.keyUsage, bits(Buffer.of(flags), trailingZeros), true);
}

const NOT_A_CA = extension(OID.basicConstraints, sequence(), true);
const SIGNING = keyUsageExtension(KEY_USAGE.digitalSignature);
const SIGNING_AND_KEY_TRANSPORT = keyUsageExtension(KEY_USAGE.digitalSignature | KEY_USAGE.keyEncipherment);

export function leafExtensions(names: Names, usages: readonly Usage[], keyType: string | undefined): Der[] {
  const altNames = [
    ...names.dnsNames.map((name) => implicit(NAME_TAGS.dns, Buffer.from(name))),
    ...names.ips.map((ip) => implicit(NAME_TAGS.ip, ipToBytes(ip))),
    ...names.uris.map((uri) => implicit(NAME_TAGS.uri, Buffer.from(uri))),
  ];
  return [
    NOT_A_CA,
    keyType === 'rsa' ? SIGNING_AND_KEY_TRANSPORT : SIGNING,
    extension(OID.extendedKeyUsage, sequence(...usages.map((usage) => identifier(USAGE_OIDS[usage])))),
    // An empty list of names is not valid X.509.
    ...(altNames.length > 0 ? [extension(OID.altNames, sequence(...altNames))] : []),
  ];
}

/** Each extension's encoded value by its identifier. A repeat throws: two readers could pick different ones. */
export function readExtensions(list: Der | undefined): Map<string, Buffer> {
  const extensions = new Map<string, Buffer>();
  for (const item of list ? childrenOf(list) : []) {
    const parts = childrenOf(item);
    const id = oidOf(parts[0]);
    if (extensions.has(id)) throw new Error(`the extension ${id} is repeated`);
    if (parts.length > 3) throw new Error(`the extension ${id} has more than one value`);
    extensions.set(id, bytesOf(parts.at(-1)));
  }
  return extensions;
}

/** The alternative names in the form of `listNames`. One of a kind that we never issue is listed as `other:`. */
export function readNames(extensions: Map<string, Buffer>): string[] {
  const value = extensions.get(OID.altNames);
  return (value ? childrenOf(decode(value)) : []).map((name) => {
    const tag = tagOf(name);
    if (tag === NAME_TAGS.dns) return `DNS:${bytesOf(name).toString('latin1')}`;
    if (tag === NAME_TAGS.ip) return `IP:${ipFromBytes(bytesOf(name))}`;
    if (tag === NAME_TAGS.uri) return `URI:${bytesOf(name).toString('latin1')}`;
    return `other:${tag}`;
  });
}

/** The identifiers in the extended key usage, or undefined where it is absent and so allows everything. */
export function readExtendedUsages(extensions: Map<string, Buffer>): string[] | undefined {
  const value = extensions.get(OID.extendedKeyUsage);
  return value && childrenOf(decode(value)).map(oidOf);
}
