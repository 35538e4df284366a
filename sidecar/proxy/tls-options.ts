import { constants } from 'node:crypto';
import type { SecureContextOptions, TlsOptions } from 'node:tls';
import type { KeyPair } from '../renewal/material.ts';

export function serverOptions(asksForCertificate: boolean): TlsOptions {
  return {
    requestCert: asksForCertificate,
    // The listener refuses instead, so that it can count and log the reason.
    rejectUnauthorized: false,
    ALPNCallback: chooseProtocol,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 60_000,
  };
}

/** Each context has new ticket keys, so no session outlives a change of certificate or trust. */
export function contextOptions({ chain, key }: KeyPair, clientRoots: string | undefined): SecureContextOptions {
  return {
    cert: chain,
    key,
    // An empty list, since without one Node would trust the public roots.
    ca: clientRoots || [],
    // A client could otherwise change its certificate after it was checked.
    secureOptions: constants.SSL_OP_NO_RENEGOTIATION,
  };
}

/** We cannot know what the app speaks. HTTP/1.1 is safe where it is offered, and gRPC clients insist on an answer. */
function chooseProtocol({ protocols }: { protocols: string[] }): string | undefined {
  return ['http/1.1', 'h2'].find((protocol) => protocols.includes(protocol)) ?? protocols[0];
}
