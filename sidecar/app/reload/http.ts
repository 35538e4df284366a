import { type IncomingMessage, request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import type { ReloadOf } from '../../../shared/contract/sidecar-config.ts';
import type { KeyPair } from '../../renewal/material.ts';
import type { ReloadMethod } from './method.ts';

const TIMEOUT_MS = 10_000;

export const httpReload: ReloadMethod<ReloadOf<'http'>> = {
  attempt: ({ url }, { signal }, pair) => callHook(url, pair, signal),
  timeLimitMs: TIMEOUT_MS,
};

/** POSTs to the app's reload hook. `pair` is offered to an app that demands a client certificate. */
async function callHook(url: string, pair: KeyPair | undefined, signal: AbortSignal): Promise<void> {
  const request = url.startsWith('https:') ? requestHttps : requestHttp;
  // The app's certificate names no loopback address and may have expired. Nothing secret is sent.
  const options = {
    method: 'POST',
    agent: false,
    rejectUnauthorized: false,
    cert: pair?.chain,
    key: pair?.key,
    signal,
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const pending = request(url, options, resolve).on('error', reject);
    pending.setTimeout(TIMEOUT_MS, () => pending.destroy(new Error('the hook did not answer in time'))).end();
  });
  const { statusCode = 0 } = response.destroy();
  if (statusCode < 200 || statusCode > 299) throw new Error(`the hook answered HTTP ${statusCode}`);
}
