/** What podtls's programs have in common as servers. */
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';

/** With an empty host Node listens on both families, or on IPv4 where the kernel has no IPv6. */
export const EVERY_ADDRESS = '';

/** Only AEAD suites with forward secrecy. A server forgets its suites at each `setSecureContext`, so pass them there too. */
export const CIPHERS =
  'TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256:ECDHE+AESGCM:ECDHE+CHACHA20';

export interface ServingPair {
  cert: string;
  key: string;
}

/** Serves `/metrics`, `/healthz` and `/readyz` over plain HTTP, on every address unless `host` is given. */
export async function serveStatus(
  where: { port: number; host?: string },
  registry: Registry,
  isReady: () => boolean = () => true,
): Promise<Server> {
  const server = createServer(async ({ url = '' }, response) => {
    const [path] = url.split('?');
    if (path === '/metrics') {
      response.setHeader('content-type', registry.contentType).end(await registry.metrics());
    } else if (path === '/healthz') response.end();
    else if (path === '/readyz') response.writeHead(isReady() ? 200 : 503).end();
    else response.writeHead(404).end();
  });
  await once(server.listen(where), 'listening');
  return server;
}

/** Aborts on SIGTERM or SIGINT. As PID 1, Node would otherwise ignore both. */
export function terminationSignal(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => controller.abort());
  return controller.signal;
}
