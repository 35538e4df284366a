import { X509Certificate } from 'node:crypto';
import { checkServerIdentity, connect, type PeerCertificate, type TLSSocket } from 'node:tls';
import type { IssuerEndpoint } from '../../shared/contract/sidecar-config.ts';

/**
 * Starts a TLS connection to `address`, whose certificate must be for `host` and lead to `ca`.
 *
 * Node's `servername` option and its name check each ask whether the name is an IPv6 address. Compiling that regular
 * expression would take 6% of the sidecar's start, so the name is set on the socket, and OpenSSL checks it.
 */
export function dialTls(address: string, { host, port }: IssuerEndpoint, ca: string[]): TLSSocket {
  const socket = connect({
    host: address,
    port,
    ca,
    rejectUnauthorized: true,
    checkServerIdentity: (_address, peer) => (isFor(host, peer) ? undefined : checkServerIdentity(host, peer)),
  }) as TLSSocket & { setServername(name: string): void };
  socket.setServername(host);
  return socket.setNoDelay();
}

function isFor(host: string, { raw }: PeerCertificate): boolean {
  return new X509Certificate(raw).checkHost(host, { subject: 'never', wildcards: false }) !== undefined;
}
