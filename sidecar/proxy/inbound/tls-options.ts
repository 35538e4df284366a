import { constants } from 'node:crypto';
import type { SecureContextOptions, TlsOptions } from 'node:tls';
import type { ProxyRoute } from '../../../shared/contract/proxy.ts';
import { CIPHERS } from '../../../shared/process/serving.ts';
import type { KeyPair } from '../../renewal/material.ts';

export function serverOptions({ protocol }: ProxyRoute, asksForCertificate: boolean): TlsOptions {
  return {
    requestCert: asksForCertificate,
    // The listener refuses instead, so that it can count and log the reason.
    rejectUnauthorized: false,
    ALPNCallback: ({ protocols }) => chooseProtocol(protocols, protocol),
  };
}

/** Each context has new ticket keys, so no session outlives a change of certificate or trust. */
export function contextOptions({ chain, key }: KeyPair, clientRoots: string | undefined): SecureContextOptions {
  return {
    cert: chain,
    key,
    // An empty list, since without one Node would trust the public roots.
    ca: clientRoots || [],
    ciphers: CIPHERS,
    // A client could otherwise change its certificate after it was checked.
    secureOptions: constants.SSL_OP_NO_RENEGOTIATION,
  };
}

/** Where the app's protocol is not known, HTTP/1.1 is safe if it is offered, and gRPC clients insist on an answer. */
function chooseProtocol(offered: string[], spoken: ProxyRoute['protocol']): string | undefined {
  const usable = spoken === 'http1' ? offered.filter((protocol) => protocol !== 'h2') : offered;
  const preferred = spoken === 'h2' ? ['h2', 'http/1.1'] : ['http/1.1', 'h2'];
  return preferred.find((protocol) => usable.includes(protocol)) ?? usable[0];
}
