/** The sidecar's peak memory at its default number of connections, in the states that cost it most. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls, createSecureContext, createServer as createTlsServer } from 'node:tls';
import { eventually } from '../../e2e/support/eventually.ts';
import { LOOPBACK } from '../load/server.ts';
import { inParallel } from '../sampling.ts';
import { memoryMiB } from '../usage.ts';
import { type Direction, type Sidecar, unusedPort } from './contenders.ts';

const CHUNK = Buffer.alloc(2 ** 18);
const SLOW_READS = 30;
const QUIET_MS = 2000;

/** Node's own code is left out: those pages are shared and reclaimable. */
export function peakMiB({ server: { pid } }: Sidecar): number {
  return memoryMiB(pid, 'VmHWM') - memoryMiB(pid, 'RssFile');
}

/** The peak when one side sends without end, and the other reads slowly and then not at all. The budget may end some connections. */
export async function stalled(
  start: (serverPort: number) => Promise<Sidecar>,
  direction: Direction,
  sender: 'server' | 'clients',
): Promise<{ peakMiB: number; ended: number }> {
  const sockets: Socket[] = [];
  let lastProgress = performance.now();
  const hold = (socket: Socket, sends: boolean): void => {
    const send = (): void => {
      lastProgress = performance.now();
      socket.write(CHUNK, (error) => error ?? send());
    };
    sockets.push(socket.on('error', () => {}).pause());
    if (sends) send();
  };
  const serverPort = await unusedPort();
  const sidecar = await start(serverPort);
  const [ca, pem] = ['ca.crt', 'tls-combined.pem'].map((name) => readFileSync(join(sidecar.files, name)));
  const [clients, accepted]: [Socket[], Socket[]] = [[], []];
  const accept = (socket: Socket): number => accepted.push(socket);
  const server = direction === 'proxy' ? createServer(accept) : createTlsServer({ cert: pem, key: pem }, accept);
  await once(server.listen({ port: serverPort, host: LOOPBACK, backlog: 4096 }), 'listening');
  try {
    const target = { host: LOOPBACK, port: sidecar.server.port };
    const secureContext = createSecureContext({ ca });
    await inParallel(Array.from({ length: sidecar.maxConnections }), 4, async () => {
      const client = direction === 'proxy' ? connectTls({ ...target, secureContext }) : connect(target);
      await once(client, direction === 'proxy' ? 'secureConnect' : 'connect');
      // A plain client is connected before the sidecar has dialled for it.
      const count = clients.push(client.on('error', () => {}));
      await eventually(() => accepted.length >= count - 4, { interval: 5 });
    });
    await eventually(() => accepted.length === clients.length);
    for (const client of clients) hold(client, sender === 'clients');
    for (const socket of accepted) hold(socket, sender === 'server');
    for (let sip = 0; sip < SLOW_READS; sip++) {
      for (const socket of sockets) socket.read();
      await sleep(300);
    }
    while (performance.now() - lastProgress < QUIET_MS) await sleep(200);
    // A socket that is not being read does not notice its end.
    const ended = (sender === 'clients' ? clients : accepted).filter(({ destroyed }) => destroyed).length;
    return { peakMiB: peakMiB(sidecar), ended };
  } finally {
    await sidecar.server.stop();
    server.close();
    for (const socket of sockets) socket.destroy();
  }
}
