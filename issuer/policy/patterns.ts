/** A class's `dnsPatterns` and `ipRanges`. */
import { isDnsLabel, normalizeDnsName } from '../../shared/values/dns.ts';
import { InvalidValue, quote } from '../../shared/values/errors.ts';
import { canonicalIp, ipToBytes } from '../../shared/values/ip.ts';

const NAMESPACE = '{namespace}';

/** The pattern's labels. */
export type DnsPattern = string[];

export interface IpRange {
  bytes: Buffer;
  prefix: number;
}

export function parseDnsPattern(text: string): DnsPattern {
  if (canonicalIp(text.replace(/\/\d+$/, '')))
    throw new InvalidValue(`${quote(text)} is no host name: move it to spec.allow.ipRanges`);
  const labels = normalizeDnsName(text).split('.');
  const valid = (label: string, index: number): boolean =>
    isDnsLabel(label) || label === '*' || label === NAMESPACE || (label === '**' && index === 0);
  if (labels.every(valid)) return labels;
  throw new InvalidValue(
    `${quote(text)} is no pattern: "*" and ${NAMESPACE} stand for one whole label, and a leading "**" for one or more`,
  );
}

export function matchesPattern(pattern: DnsPattern, name: string, namespace: string): boolean {
  const labels = name.split('.');
  const extra = labels.length - pattern.length;
  if (extra < 0 || (extra > 0 && pattern[0] !== '**')) return false;
  return pattern.every(
    (part, index) => part.startsWith('*') || labels[extra + index] === (part === NAMESPACE ? namespace : part),
  );
}

/** An address without a prefix length is a range of one. */
export function parseIpRange(text: string): IpRange {
  const [, address = '', length] = /^([^/]*)(?:\/(\d{1,3}))?$/.exec(text.trim()) ?? [];
  const ip = canonicalIp(address);
  const bytes = ip ? ipToBytes(ip) : undefined;
  if (!bytes || Number(length ?? 0) > bytes.length * 8)
    throw new InvalidValue(`${quote(text)} is no range, such as 192.0.2.0/24 or 2001:db8::/32`);
  return { bytes, prefix: Number(length ?? bytes.length * 8) };
}

/** Compares bytes. `net.BlockList` would let an IPv6 range match IPv4 addresses. */
export function isInRange({ bytes, prefix }: IpRange, ip: string): boolean {
  const other = ipToBytes(ip);
  const network = (address: Buffer): bigint =>
    BigInt(`0x${address.toString('hex')}`) >> BigInt(address.length * 8 - prefix);
  return other.length === bytes.length && network(other) === network(bytes);
}
