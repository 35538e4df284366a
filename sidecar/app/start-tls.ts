/** What a protocol has a client say in plain text, before TLS starts. */
import { on, once } from 'node:events';
import type { Socket } from 'node:net';
import type { VerifyPort } from '../../shared/contract/sidecar-config.ts';

interface Protocol {
  askForTls?(socket: Socket, signal: AbortSignal): Promise<void>;
  /** The server counts each connection that ends without a login as a failed one, whatever the client does. */
  countsAsFailedLogin?: true;
}

export const PROTOCOLS: Record<VerifyPort['protocol'], Protocol> = {
  tls: {},
  postgres: { askForTls: askPostgres },
  mysql: { askForTls: askMysql, countsAsFailedLogin: true },
  nats: { askForTls: awaitNatsGreeting },
};

const POSTGRES_SSL_REQUEST = Buffer.from('0000000804d2162f', 'hex');

async function askPostgres(socket: Socket, signal: AbortSignal): Promise<void> {
  socket.write(POSTGRES_SSL_REQUEST);
  const [answer] = await once(socket, 'data', { signal });
  if (String(answer) !== 'S') throw new Error('PostgreSQL has TLS turned off');
}

const MYSQL_GREETING = 10;
const MYSQL_ERROR = 0xff;
const MYSQL_SSL = 0x800;
/** A packet of 32 bytes with the number 1: protocol 4.1 with SSL, packets of up to 16 MiB, utf8mb4, and zeros. */
const MYSQL_SSL_REQUEST = Buffer.from(['20000001', '018a0000', '00000001', '2d', '00'.repeat(23)].join(''), 'hex');

async function askMysql(socket: Socket, signal: AbortSignal): Promise<void> {
  const greeting = await readMysqlPacket(socket, signal);
  if (greeting[0] === MYSQL_ERROR) throw new Error(`MySQL refuses the connection: ${greeting.subarray(3, 200)}`);
  // After the server's version come a zero, the connection's ID, eight bytes of salt and another zero.
  const capabilities = greeting.indexOf(0) + 14;
  if (greeting[0] !== MYSQL_GREETING || greeting.length < capabilities + 2) throw notMysql();
  if (!(greeting.readUInt16LE(capabilities) & MYSQL_SSL)) throw new Error('MySQL has TLS turned off');
  socket.write(MYSQL_SSL_REQUEST);
}

async function readMysqlPacket(socket: Socket, signal: AbortSignal): Promise<Buffer> {
  let received = Buffer.alloc(0);
  const options = { signal, close: ['end'] };
  for await (const [chunk] of on(socket, 'data', options)) {
    received = Buffer.concat([received, chunk]);
    if (received.length < 4) continue;
    // The first packet is short and has the number 0, so its header reads as a small number.
    const length = received.readUInt32LE();
    if (length > 1024) break;
    if (received.length >= 4 + length) return received.subarray(4);
  }
  throw notMysql();
}

function notMysql(): Error {
  return new Error('the app does not greet as MySQL does');
}

const MAX_NATS_GREETING = 65_536;

/** The server sends one line, and TLS starts without a request. */
async function awaitNatsGreeting(socket: Socket, signal: AbortSignal): Promise<void> {
  let received = '';
  const options = { signal, close: ['end'] };
  for await (const [chunk] of on(socket, 'data', options)) {
    received += chunk;
    if (!'INFO '.startsWith(received.slice(0, 5)) || received.length > MAX_NATS_GREETING) break;
    if (!received.includes('\n')) continue;
    if (/"tls_(?:required|available)":\s*true/.test(received)) return;
    throw new Error('NATS has TLS turned off');
  }
  throw new Error('the app does not greet as NATS does');
}
