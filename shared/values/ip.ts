import { isIP, SocketAddress } from 'node:net';

/** One spelling for each address, so that equal bytes are equal strings. Undefined for text that is not an IP address. */
export function canonicalIp(text: string): string | undefined {
  const version = isIP(text);
  if (version === 4) return text;
  if (version === 0 || text.includes('%')) return undefined;
  return new SocketAddress({ address: text, family: 'ipv6' }).address;
}

/** Canonical, without repeats, and without values that are not addresses, such as the cluster IP `None`. */
export function canonicalIps(texts: readonly string[]): string[] {
  return [...new Set(texts.flatMap((text) => canonicalIp(text) ?? []))];
}

/** The label of an address under a headless Service. A label cannot end in "-", so CoreDNS writes fd00:: as fd00--0. */
export function dnsLabelOf(ip: string): string {
  return ip.replace(/[.:]/g, '-').replace(/-$/, '-0');
}

export function ipToBytes(ip: string): Buffer {
  if (!ip.includes(':')) return Buffer.from(ip.split('.').map(Number));
  const [head = '', tail = ''] = ip.split('::');
  const bytes = Buffer.alloc(16);
  const end = groupBytes(tail);
  groupBytes(head).copy(bytes);
  end.copy(bytes, 16 - end.length);
  return bytes;
}

export function ipFromBytes(bytes: Buffer): string | undefined {
  if (bytes.length === 4) return bytes.join('.');
  if (bytes.length !== 16) return undefined;
  return canonicalIp(bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:'));
}

function groupBytes(groups: string): Buffer {
  if (groups === '') return Buffer.alloc(0);
  return Buffer.concat(
    groups
      .split(':')
      .map((group) => (group.includes('.') ? ipToBytes(group) : Buffer.from(group.padStart(4, '0'), 'hex'))),
  );
}
