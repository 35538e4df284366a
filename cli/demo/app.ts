/** The demo's app and its client. Neither knows anything of podtls but the files. */
import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, get, type Server } from 'node:https';
import type { TLSSocket } from 'node:tls';
import type { ServingPair } from '../../shared/process/serving.ts';

export async function startApp(host: string, pair: ServingPair): Promise<Server> {
  const server = createServer(pair, (_request, response) => response.end('hello\n'));
  await once(server.listen(0, host), 'listening');
  return server;
}

/** Fetches on a new connection, with full verification, and returns the certificate that was served. */
export async function fetchVerified(url: string, ca: string): Promise<X509Certificate> {
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    get(url, { ca, agent: false }, resolve).on('error', reject),
  );
  const served = (response.socket as TLSSocket).getPeerX509Certificate();
  response.resume();
  if (!served) throw new Error(`${url} served no certificate`);
  return served;
}
