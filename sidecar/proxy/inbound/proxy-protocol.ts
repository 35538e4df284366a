/** Version 2 of the PROXY protocol, as HAProxy's proxy-protocol.txt defines it. */
import type { TLSSocket } from 'node:tls';
import { ipToBytes } from '../../../shared/values/ip.ts';

const SIGNATURE = Buffer.from('0d0a0d0a000d0a515549540a', 'hex');
const [LOCAL, PROXY] = [0x20, 0x21];
const [TCP_OVER_IPV4, TCP_OVER_IPV6] = [0x11, 0x21];
const [SSL, SSL_VERSION, SSL_COMMON_NAME] = [0x20, 0x21, 0x22];
/** The first type of the range for an application's own data. */
const IDENTITY = 0xe0;
const [USED_TLS, SENT_CERTIFICATE] = [0x01, 0x06];

/** For a connection that the sidecar makes for itself. */
export const LOCAL_HEADER = Buffer.concat([SIGNATURE, Buffer.from([LOCAL, 0, 0, 0])]);

/** `identity` is what `proxy-clients` has checked. It stands in for the common name, which an editor may have chosen. */
export function proxyHeader(client: TLSSocket, identity: string | undefined): Buffer {
  const { remoteAddress = '', localAddress = '', remotePort = 0, localPort = 0 } = client;
  const [source, destination] = [ipToBytes(remoteAddress.replace(/%.*/, '')), ipToBytes(localAddress)];
  const name = identity === undefined ? [] : [Buffer.from(identity)];
  // The flags, then a number that is 0 only if a client certificate has been verified.
  const state = Buffer.from(identity ? [USED_TLS | SENT_CERTIFICATE, 0, 0, 0, 0] : [USED_TLS, 0, 0, 0, 1]);
  const version = field(SSL_VERSION, Buffer.from(client.getProtocol() ?? ''));
  const tls = field(SSL, state, version, ...name.map((each) => field(SSL_COMMON_NAME, each)));
  const family = source.length === 4 ? TCP_OVER_IPV4 : TCP_OVER_IPV6;
  const addresses = [source, destination, uint16(remotePort), uint16(localPort)];
  const body = field(family, ...addresses, tls, ...name.map((each) => field(IDENTITY, each)));
  return Buffer.concat([SIGNATURE, Buffer.from([PROXY]), body]);
}

/** One byte of type, two of length, and the value. */
function field(type: number, ...parts: Buffer[]): Buffer {
  const value = Buffer.concat(parts);
  return Buffer.concat([Buffer.from([type]), uint16(value.length), value]);
}

function uint16(value: number): Buffer {
  return Buffer.from([value >> 8, value & 0xff]);
}
