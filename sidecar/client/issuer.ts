import { readFileSync } from 'node:fs';
import { Agent, type ClientRequestArgs } from 'node:http';
import {
  type CredentialCall,
  type Delivery,
  HEARTBEAT_HEADER,
  type Offer,
  type OfferCall,
  type RefusalBody,
  ROUTES,
} from '../../shared/contract/protocol.ts';
import type { IssuerEndpoint } from '../../shared/contract/sidecar-config.ts';
import { connectToIssuer } from './connect.ts';
import { type Answer, exchange } from './exchange.ts';
import { DEFAULT_TIMEOUTS, Silence, type Timeouts } from './timeouts.ts';

export interface Issuer {
  /** Undefined if the known offer still stands. */
  offer(call: OfferCall, signal: AbortSignal, timeouts?: Timeouts): Promise<Offer | undefined>;
  credential(call: CredentialCall, signal: AbortSignal, timeouts?: Timeouts): Promise<Delivery>;
}

/** The issuer answered with a refusal. */
export class Refused extends Error {
  readonly body: RefusalBody;
  readonly retryAfterMs: number;

  constructor(status: number, body: RefusalBody, retryAfterMs: number) {
    super(`${status === 401 ? 'authorisation failed: ' : ''}${body.code}: ${body.message}`);
    this.body = body;
    this.retryAfterMs = retryAfterMs;
  }
}

export interface LearnedTrust {
  read(): string;
  write(pem: string): void;
}

const ANSWER_SECONDS = 10;
/** The issuer gives an external signer 30 s. */
const SIGNING_SECONDS = 40;
/** The share of the longest silence after which a heartbeat is due. The rest allows for a busy replica. */
const HEARTBEAT_SHARE = 5 / 8;

export function createIssuerClient(endpoint: IssuerEndpoint, trust: LearnedTrust): Issuer {
  // An agent of our own takes no notice of HTTPS_PROXY.
  const agent = new Agent({ keepAlive: true });
  agent.createConnection = ({ hedgeMs }: ClientRequestArgs & Partial<Timeouts>, done) => {
    connectToIssuer(endpoint, trust.read(), hedgeMs).then(
      (socket) => done?.(null, socket),
      (error) => done?.(error, undefined as never),
    );
    return undefined;
  };

  async function post<T>(
    path: string,
    call: object,
    seconds: number,
    signal: AbortSignal,
    { silenceMs, hedgeMs }: Timeouts = DEFAULT_TIMEOUTS,
  ): Promise<T> {
    // The kubelet replaces the token, so it is read for each call.
    const token = readFileSync(endpoint.tokenFile, 'utf8').trim();
    const headers = {
      authorization: `Bearer ${token}`,
      'content-type': 'application/json',
      [HEARTBEAT_HEADER]: Math.floor(silenceMs * HEARTBEAT_SHARE),
    };
    const options = { agent, host: endpoint.host, port: endpoint.port, path, method: 'POST', headers, signal, hedgeMs };
    try {
      return readAnswer(await exchange(options, JSON.stringify(call), { totalMs: seconds * 1000, silenceMs }));
    } catch (error) {
      // The idle connections may lead to the same replica.
      if (error instanceof Silence) for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
      throw error;
    }
  }

  return {
    async offer(call, signal, timeouts) {
      const seconds = (call.waitSeconds ?? 0) + ANSWER_SECONDS;
      const offer = await post<Offer | undefined>(ROUTES.offer, call, seconds, signal, timeouts);
      if (offer) trust.write(offer.issuerTrust);
      return offer;
    },
    credential: (call, signal, timeouts) => post(ROUTES.credential, call, SIGNING_SECONDS, signal, timeouts),
  };
}

function readAnswer<T>({ status, headers, body }: Answer): T {
  if (status === 204) return undefined as T;
  let parsed: unknown;
  try {
    parsed = JSON.parse(body);
  } catch {
    // The parser's own message quotes the body, which may hold a key.
    throw new Error(`the issuer's answer (HTTP ${status}) is not JSON`);
  }
  if (status === 200) return parsed as T;
  throw new Refused(status, parsed as RefusalBody, Math.min(Number(headers['retry-after']) || 0, 60) * 1000);
}
