/** What `/postgres` does before the relay begins. PostgreSQL negotiates TLS itself, and the app must not try to as well. */
import type { Socket } from 'node:net';

const [SSL_REQUEST, GSS_REQUEST] = [80_877_103, 80_877_104];
/** PostgreSQL's own limit for a startup packet. Its first answers are far shorter. */
const MAX_MESSAGE_BYTES = 10_000;
const AUTHENTICATION = 'R'.charCodeAt(0);
const PROTOCOL_VERSION = 'v'.charCodeAt(0);
const SASL = 10;

/** Declines the app's own requests for encryption, which clients make by default, and gives its startup packet. */
export async function readStartup(app: Socket): Promise<Buffer> {
  for (;;) {
    const packet = await readMessage(app, 0);
    if (packet.length !== 8 || ![SSL_REQUEST, GSS_REQUEST].includes(packet.readUInt32BE(4))) return packet;
    app.write('N');
  }
}

/**
 * Gives the server's first answers. Over TLS it offers SCRAM with channel binding, and libpq gives up if it sees that offer
 * on a plain connection. So the offer is left out: the sidecar has verified the server, which is what the binding is for.
 */
export async function readGreeting(server: Socket): Promise<Buffer> {
  const message = await readMessage(server, 1);
  if (message[0] === PROTOCOL_VERSION) return Buffer.concat([message, await readGreeting(server)]);
  if (message[0] !== AUTHENTICATION || message.length < 9 || message.readUInt32BE(5) !== SASL) return message;
  const mechanisms = message.toString('latin1', 9).split('\0');
  const kept = Buffer.from(mechanisms.filter((name) => !name.endsWith('-PLUS')).join('\0'), 'latin1');
  const offer = Buffer.concat([message.subarray(0, 9), kept]);
  offer.writeUInt32BE(offer.length - 1, 1);
  return offer;
}

/** A cancellation gets no answer. */
export function expectsGreeting(startup: Buffer): boolean {
  return startup.length < 8 || startup.readUInt16BE(4) !== SSL_REQUEST >> 16;
}

/** A message has `typeBytes` of type, and then a length that counts itself. What follows it stays in the socket. */
async function readMessage(socket: Socket, typeBytes: number): Promise<Buffer> {
  let received = Buffer.alloc(0);
  for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
    received = Buffer.concat([received, chunk]);
    if (received.length < typeBytes + 4) continue;
    const length = received.readUInt32BE(typeBytes);
    if (length < 4 || length > MAX_MESSAGE_BYTES) throw new Error("the peer does not speak PostgreSQL's protocol");
    if (received.length < typeBytes + length) continue;
    socket.unshift(received.subarray(typeBytes + length));
    return received.subarray(0, typeBytes + length);
  }
  throw new Error('the peer has hung up');
}
