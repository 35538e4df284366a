import { connect, type TLSSocket } from 'node:tls';
import type { IssuerEndpoint } from '../../shared/contract/sidecar-config.ts';

/** Starts a TLS connection to `address`, whose certificate must be for `host` and lead to `ca`. */
export function dialTls(address: string, { host, port }: IssuerEndpoint, ca: string[]): TLSSocket {
  // It is stated because NODE_TLS_REJECT_UNAUTHORIZED changes the default, and another webhook may add variables.
  return connect({ host: address, port, servername: host, ca, rejectUnauthorized: true }).setNoDelay();
}
