/** Fresh TLS connections to the app, with no session to resume. */
import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls, type SecureVersion, type TLSSocket } from 'node:tls';
import type { VerifyPort } from '../../shared/contract/sidecar-config.ts';
import type { KeyPair } from '../renewal/material.ts';
import { PROTOCOLS } from './start-tls.ts';

const TIMEOUT_MS = 3000;

/** The sidecar's key and certificate, as a client. */
export type ClientIdentity = Pick<KeyPair, 'key' | 'chain' | 'identity'> & { maxVersion?: SecureVersion };

/** Where the app may listen. */
export function appAddresses(podIPs: string[]): string[] {
  return ['127.0.0.1', ...podIPs, '::1'];
}

/** The DER of the certificate that the app serves. With `onlyOnce`, it stops at the first address that listens. */
export function servedCertificate(
  addresses: string[],
  verifyPort: VerifyPort,
  client: ClientIdentity,
  onlyOnce = false,
): Promise<Buffer> {
  return withApp(addresses, verifyPort, client, readCertificate, onlyOnce);
}

/** Whether the server has answered a ClientHello with bytes of another protocol. */
export function isNotTls(error: unknown): boolean {
  return /^ERR_SSL_(?:WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG)$/.test(`${(error as NodeJS.ErrnoException).code}`);
}

/** Tries each address in turn, since an app may listen on only one. `use` gets a connection whose handshake has begun. */
export async function withApp<T>(
  addresses: string[],
  verifyPort: VerifyPort,
  { chain, key, identity, maxVersion }: ClientIdentity,
  use: (tls: TLSSocket) => Promise<T>,
  onlyOnce = false,
): Promise<T> {
  const { askForTls, countsAsFailedLogin } = PROTOCOLS[verifyPort.protocol];
  let failure: unknown;
  for (const host of addresses) {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const socket = connect({ host, port: verifyPort.port, signal });
    let isListening = false;
    try {
      await once(socket, 'connect');
      isListening = true;
      await askForTls?.(socket, signal);
      // Nothing is sent, and the app's certificate is at most compared byte for byte, so there is nothing to verify.
      return await use(
        connectTls({
          socket,
          servername: identity?.dnsNames[0],
          cert: chain,
          key,
          maxVersion,
          rejectUnauthorized: false,
        }),
      );
    } catch (error) {
      const cause = signal.aborted ? new Error(`no answer to a TLS handshake in ${TIMEOUT_MS / 1000}s`) : error;
      // An error from an address where the app listens is more useful than a refused connection elsewhere.
      failure = isListening ? cause : (failure ?? cause);
      if (isListening && (onlyOnce || countsAsFailedLogin || isNotTls(error))) break;
    } finally {
      socket.on('error', () => {}).destroySoon();
    }
  }
  throw failure;
}

function readCertificate(tls: TLSSocket): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let seen: Buffer | undefined;
    const look = (): void => {
      seen ??= tls.getPeerCertificate()?.raw;
    };
    const finish = (error?: unknown): void =>
      seen ? resolve(seen) : reject(error ?? new Error('the app closed the connection'));
    // A TLS 1.2 server that rejects our certificate never completes the handshake, but has shown its own by the time the keys exist.
    tls
      .on('keylog', look)
      .on('error', finish)
      .on('close', () => finish());
    tls.on('secureConnect', () => {
      look();
      tls.end(() => finish());
    });
  });
}
