/** HTTP to the API server, with the address and credentials of a KubeConfig. */
import { X509Certificate } from 'node:crypto';
import type { IncomingMessage, RequestOptions } from 'node:http';
import { Agent, type RequestOptions as HttpsOptions, request } from 'node:https';
import { isIPv6 } from 'node:net';
import { text } from 'node:stream/consumers';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import type { KubeConfig } from '@kubernetes/client-node';
import { systemClock } from '../shared/process/clock.ts';
import { ApiError } from './cluster.ts';

export interface Call {
  method: string;
  path: string;
  body?: object;
  contentType?: string;
  /** Another form of the answer, such as an object's metadata alone. */
  accept?: string;
  /** Set for a list or a watch, which only this signal ends, and which does not count against the connection pool. */
  streamSignal?: AbortSignal;
}

/** Resolves with a successful response, and rejects with ApiError for any other. */
export type Transport = (call: Call) => Promise<IncomingMessage>;

const TIMEOUT_MS = 8000;
/** The kubelet replaces our own token, so credentials are read again this often. */
const CREDENTIALS_MS = 30_000;
/** As in client-go. */
const MAX_RETRIES = 10;
const MAX_PAUSE_SECONDS = 60;
/** Go trusts any certificate in a CA file. OpenSSL by default trusts only those that are self-signed. */
const TLS = { allowPartialTrustChain: true, checkServerIdentity: checkApiServer };

export function createTransport(config: KubeConfig): Transport {
  const { server, proxyUrl } = config.getCurrentCluster() ?? {};
  if (!server) throw new Error('the kubeconfig names no cluster');
  // The client library's own agent makes a new TLS connection for each request.
  const pooled = new Agent({ ...TLS, keepAlive: true, maxSockets: 32, timeout: 60_000 });
  const streaming = new Agent({ ...TLS, keepAlive: true, timeout: 60_000 });
  let credentials: { options: HttpsOptions; readAt: number } | undefined;

  async function optionsNow(): Promise<HttpsOptions> {
    if (!credentials || performance.now() - credentials.readAt > CREDENTIALS_MS) {
      const options: HttpsOptions = {};
      await config.applyToHTTPSOptions(options);
      credentials = { options, readAt: performance.now() };
    }
    return credentials.options;
  }

  return transportOver(async (call) => {
    const base = await optionsNow();
    const options: RequestOptions = {
      ...base,
      ...(proxyUrl && TLS),
      method: call.method,
      // Only the library's agent knows the kubeconfig's proxy.
      agent: proxyUrl ? base.agent : call.streamSignal ? streaming : pooled,
      signal: call.streamSignal ?? AbortSignal.timeout(TIMEOUT_MS),
      headers: { ...base.headers, ...headersOf(call) },
    };
    return new Promise((resolve, reject) => {
      request(server.replace(/\/$/, '') + call.path, options, resolve)
        .on('error', reject)
        .end(call.body && JSON.stringify(call.body));
    });
  });
}

export function headersOf({ contentType = 'application/json', accept = 'application/json' }: Call) {
  return { accept, 'content-type': contentType, 'user-agent': 'podtls' };
}

/** Adds the API's conventions to a function that sends one request: its errors, and its way of saying "slow down". */
export function transportOver(send: (call: Call) => Promise<IncomingMessage>): Transport {
  return async (call) => {
    for (let retries = 0; ; retries++) {
      const response = await send(call);
      const { statusCode = 0, headers } = response;
      if (statusCode < 300) return response;
      const answer = await text(response);
      const pause = Number(headers['retry-after']);
      // An eviction's 429 is an answer: a disruption budget forbids it.
      if (statusCode !== 429 || !(pause >= 0) || retries === MAX_RETRIES || call.path.endsWith('/eviction')) {
        const isJson = headers['content-type'] === 'application/json';
        throw new ApiError(statusCode, isJson ? JSON.parse(answer).message : answer.trim());
      }
      await systemClock.sleep(Math.min(pause, MAX_PAUSE_SECONDS) * 1000, call.streamSignal);
    }
  };
}

/**
 * Node's own check rejects every IPv6 address in some releases, such as 24.17 to 24.19, and a pod dials the API server
 * by address. So that address, or else the name that every API server has, is looked up in the certificate here.
 */
export function checkApiServer(host: string, certificate: PeerCertificate): Error | undefined {
  if (!isIPv6(host)) return checkServerIdentity(host, certificate);
  if (new X509Certificate(certificate.raw).checkIP(host)) return undefined;
  return checkServerIdentity('kubernetes.default.svc', certificate);
}
