/** Opens a connection to the issuer step by step, so that a failure names its step. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import type { IssuerEndpoint } from '../../shared/contract/sidecar-config.ts';
import { messageOf } from '../../shared/values/errors.ts';
import { dialTls } from './dial.ts';
import { hedged } from './hedge.ts';
import { resolveHost } from './resolve.ts';

const STEP_TIMEOUT_MS = 4000;

/** The address that last led to the issuer, so that one which has gone stale costs only one wait. */
const lastGood = new WeakMap<IssuerEndpoint, string>();

/**
 * Tries the address from the webhook, then DNS, then the address in `podtls-trust`, so that it needs none of them.
 * `learnedTrust` holds the roots that the issuer itself last announced.
 */
export async function connectToIssuer(
  endpoint: IssuerEndpoint,
  learnedTrust: string,
  hedgeMs?: number,
): Promise<TLSSocket> {
  const sources = [
    () => lastGood.get(endpoint),
    () => endpoint.address,
    () => (endpoint.withoutDns ? undefined : lookUp(endpoint.host)),
    () => readIfPresent(endpoint.addressFile).trim(),
  ];
  const tried = new Set<string>();
  const failures: string[] = [];
  for (const source of sources) {
    try {
      const address = await source();
      if (!address || !isIP(address) || tried.has(address)) continue;
      tried.add(address);
      // The webhook's roots never change, so they serve only until the issuer has spoken: one may be distrusted later.
      const ca = [learnedTrust || (endpoint.roots ?? ''), readIfPresent(endpoint.caFile)];
      const socket = await hedged(hedgeMs, () => {
        const socket = dialTls(address, endpoint, ca);
        return { socket, opened: whenSecure(socket, address, endpoint) };
      });
      lastGood.set(endpoint, address);
      return socket;
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  throw new Error(failures.join(' '));
}

function lookUp(host: string): Promise<string> {
  return step(
    `DNS lookup of the issuer ${host}`,
    "Check the pod's dnsPolicy, and that NetworkPolicies let it reach cluster DNS on port 53",
    () => resolveHost(host),
  );
}

async function whenSecure(socket: TLSSocket, address: string, { host, port }: IssuerEndpoint): Promise<void> {
  await step(
    `connect to the issuer at ${address} port ${port}`,
    'Check that podtls-issuer is running, and that NetworkPolicies and any mesh let the pod reach that port',
    () => whenOpen(socket, 'connect'),
  );
  await step(
    `TLS handshake with the issuer ${host}`,
    `Check that no proxy intercepts port ${port}, and that the ConfigMap ${TRUST_CONFIG_MAP} is current`,
    () => whenOpen(socket, 'secureConnect'),
  );
}

function readIfPresent(file: string | undefined): string {
  try {
    return file ? readFileSync(file, 'utf8') : '';
  } catch {
    return '';
  }
}

async function step<T>(what: string, fix: string, run: () => Promise<T>): Promise<T> {
  try {
    return await run();
  } catch (error) {
    throw new Error(`${what} failed (${messageOf(error)}). ${fix}.`);
  }
}

async function whenOpen(socket: TLSSocket, event: string): Promise<void> {
  const timer = setTimeout(
    () => socket.destroy(new Error(`timed out after ${STEP_TIMEOUT_MS / 1000}s`)),
    STEP_TIMEOUT_MS,
  );
  // The loser of a race is closed with no error.
  socket.once('close', () => clearTimeout(timer));
  await once(socket, event).finally(() => clearTimeout(timer));
}
