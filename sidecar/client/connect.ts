/** Opens a connection to the issuer step by step, so that a failure names its step. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectTcp, type Socket } from 'node:net';
import { connect as connectTls, type TLSSocket } from 'node:tls';
import { TRUST_CONFIG_MAP } from '../../shared/contract.ts';
import { messageOf } from '../../shared/errors.ts';
import type { IssuerEndpoint } from '../../shared/sidecar-config.ts';
import { resolveHost } from './resolve.ts';

const STEP_TIMEOUT_MS = 4000;

/** `learnedTrust` holds the roots that the issuer itself last announced. */
export async function connectToIssuer(endpoint: IssuerEndpoint, learnedTrust: string): Promise<TLSSocket> {
  const { host, port, addressFile, caFile } = endpoint;
  const address = await step(
    `DNS lookup of the issuer ${host}`,
    "Check the pod's dnsPolicy, and that NetworkPolicies let it reach cluster DNS on port 53",
    async () => (addressFile ? readFileSync(addressFile, 'utf8').trim() : resolveHost(host)),
  );
  const tcp = await step(
    `connect to the issuer at ${address} port ${port}`,
    'Check that podtls-issuer is running, and that NetworkPolicies and any mesh let the pod reach that port',
    () => whenOpen(connectTcp({ host: address, port, noDelay: true }), 'connect'),
  );
  return step(
    `TLS handshake with the issuer ${host}`,
    `Check that no proxy intercepts port ${port}, and that the ConfigMap ${TRUST_CONFIG_MAP} is current`,
    async () => {
      try {
        const ca = [readFileSync(caFile, 'utf8'), learnedTrust];
        return await whenOpen(
          connectTls({ socket: tcp, servername: host, ca, rejectUnauthorized: true }),
          'secureConnect',
        );
      } catch (error) {
        tcp.destroy();
        throw error;
      }
    },
  );
}

async function step<T>(what: string, fix: string, run: () => Promise<T>): Promise<T> {
  try {
    return await run();
  } catch (error) {
    throw new Error(`${what} failed (${messageOf(error)}). ${fix}.`);
  }
}

async function whenOpen<T extends Socket>(socket: T, event: string): Promise<T> {
  const timer = setTimeout(
    () => socket.destroy(new Error(`timed out after ${STEP_TIMEOUT_MS / 1000}s`)),
    STEP_TIMEOUT_MS,
  );
  await once(socket, event).finally(() => clearTimeout(timer));
  return socket;
}
