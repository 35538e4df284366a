/** The port at which the kubelet asks for the probes of an app that listens on loopback. It answers with a status alone. */
import { createServer, type Server } from 'node:http';
import type { Socket } from 'node:net';
import type { ForwardedProbe } from '../../../shared/contract/proxy.ts';
import type { Log } from '../../../shared/process/log.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { Connections } from '../connections.ts';
import type { Listener } from '../inbound/listener.ts';
import { LOCAL_HEADER } from '../inbound/proxy-protocol.ts';
import { type Attempt, runProbe } from './request.ts';

/** Apart from the proxy's limit. The kubelet has one address, so whoever floods this port gives way to it. */
const MAX_CONNECTIONS = 128;
const IDLE_MS = 10_000;
/** Anyone can call this port, so callers share a result, and the app gets a few requests a second at most. */
const SHARE_MS = 250;

/** Gives a function that makes a server for one address. */
export function createProbeServer(
  probes: ForwardedProbe[],
  listeners: Listener[],
  [podIP = '']: string[],
  log: Log,
): () => Server {
  const statuses = new Map(
    listeners.flatMap((listener) =>
      probes
        .filter(({ tlsPort }) => tlsPort === listener.route.tlsPort)
        .map((probe) => [probe.path, shared(() => statusOf(probe, listener, podIP), probe.path, log)]),
    ),
  );
  const connections = new Connections(MAX_CONNECTIONS);
  const asked = new WeakSet<Socket>();
  return () =>
    createServer(async ({ url = '', socket }, response) => {
      // Further requests could pile up behind one that waits for the app.
      if (asked.has(socket)) return void socket.destroy();
      asked.add(socket.setTimeout(0));
      const status = (await statuses.get(url)?.()) ?? 404;
      response.writeHead(status, { connection: 'close', 'content-length': 0 }).end();
    })
      .setTimeout(IDLE_MS)
      .on('connection', (client) =>
        connections.admit({ address: client.remoteAddress ?? '', client, giveWay: () => client.destroy() }),
      );
}

async function statusOf(probe: ForwardedProbe, { app, route }: Listener, podIP: string): Promise<number> {
  const timeoutMs = probe.timeoutSeconds * 1000;
  const attempt: Attempt = {
    authority: `${podIP.includes(':') ? `[${podIP}]` : podIP}:${probe.statedPort}`,
    signal: AbortSignal.timeout(timeoutMs),
    async dial() {
      const { socket } = await app.dial(timeoutMs);
      socket.on('error', () => {});
      if (route.proxyProtocol) socket.write(LOCAL_HEADER);
      return socket;
    },
  };
  return runProbe(probe.request, attempt);
}

/** The kubelet's Event has only the status, so the log says why the app was not reached. */
function shared(run: () => Promise<number>, probe: string, log: Log): () => Promise<number> {
  let result: Promise<number> | undefined;
  let lastFailure = '';
  const attempt = async (): Promise<number> => {
    try {
      const status = await run();
      lastFailure = '';
      return status;
    } catch (error) {
      const reason = (error as NodeJS.ErrnoException).code ?? messageOf(error);
      if (reason !== lastFailure) log.warn({ probe, reason }, 'a probe of the app has failed');
      lastFailure = reason;
      return 503;
    } finally {
      setTimeout(() => {
        result = undefined;
      }, SHARE_MS).unref();
    }
  };
  return () => {
    result ??= attempt();
    return result;
  };
}
