/** The sidecar's peak memory with 500 connections, in the states that cost it most. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { LOOPBACK } from '../load/server.ts';
import { inParallel } from '../sampling.ts';
import { memoryMiB } from '../usage.ts';
import type { Sidecar } from './contenders.ts';

export const CONNECTIONS = 500;
const CHUNK = Buffer.alloc(2 ** 18);
const SLOW_READS = 30;
const QUIET_MS = 2000;

/** Node's own code is left out: those pages are shared and reclaimable. */
export function peakMiB({ server: { pid } }: Sidecar): number {
  return memoryMiB(pid, 'VmHWM') - memoryMiB(pid, 'RssFile');
}

/** The peak when one side sends without end, and the other reads slowly and then not at all. */
export async function stalledMiB(
  start: (appPort: number) => Promise<Sidecar>,
  sender: 'app' | 'clients',
): Promise<number> {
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
  const app = createServer((socket) => hold(socket, sender === 'app')).listen(0, LOOPBACK);
  await once(app, 'listening');
  const sidecar = await start((app.address() as AddressInfo).port);
  try {
    const ca = readFileSync(join(sidecar.files, 'ca.crt'));
    await inParallel(Array.from({ length: CONNECTIONS }), 4, async () => {
      const client = connect({ host: LOOPBACK, port: sidecar.server.port, ca });
      await once(client, 'secureConnect');
      hold(client, sender === 'clients');
    });
    for (let sip = 0; sip < SLOW_READS; sip++) {
      for (const socket of sockets) socket.read();
      await sleep(300);
    }
    while (performance.now() - lastProgress < QUIET_MS) await sleep(200);
    if (sockets.filter(({ destroyed }) => !destroyed).length < 2 * CONNECTIONS)
      throw new Error('connections were lost');
    return peakMiB(sidecar);
  } finally {
    await sidecar.server.stop();
    app.close();
    for (const socket of sockets) socket.destroy();
  }
}
