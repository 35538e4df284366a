/** The app's plain port. It is dialled from the pod's IP, so that no client gets the rights that an app gives to localhost. */
import { once } from 'node:events';
import { connect, isIP, type Socket, type TcpNetConnectOpts } from 'node:net';
import { HIGH_PORTS } from '../../../shared/contract/proxy.ts';
import type { SocketRow } from '../../app/socket-table.ts';
import { LOOPBACK } from '../port.ts';
import { type Peer, streamPeer } from '../pump.ts';
import { SOCKET_OPTIONS } from '../relay.ts';

/**
 * The kernel gives a socket with a source address no port that a closed connection has had in the last minute, so
 * busy clients would use up the pod's ephemeral ports. A port that is asked for by number can be used again, so
 * this many of the high ports are tried first.
 */
const SOURCE_PORT_TRIES = 4;
let lastSourcePort = 0;

export type Dial = (options: TcpNetConnectOpts) => Peer;

export class AppPort {
  readonly port: number;
  /** The addresses that the app may listen on, each with the source to dial it from. The last one that worked is first. */
  #ways: { host: string; localAddress: string }[];
  /** Whether the app was listening when that was last seen. */
  isListening = false;
  /** Whether a client has found it closed since then. */
  hasFailedClient = false;

  /** `isOurs` says that the sidecar has this port on the pod's IPs. */
  constructor(port: number, podIPs: string[], isOurs: boolean) {
    this.port = port;
    const loopback = LOOPBACK.flatMap((host) => {
      const localAddress = podIPs.find((ip) => isIP(ip) === isIP(host));
      return localAddress ? { host, localAddress } : [];
    });
    this.#ways = [...loopback, ...(isOurs ? [] : podIPs.map((ip) => ({ host: ip, localAddress: ip })))];
  }

  get hosts(): string[] {
    return this.#ways.map(({ host }) => host);
  }

  /** Takes in which sockets the pod has. */
  lookIn(listening: SocketRow[]): void {
    const reachable = [...this.hosts, '0.0.0.0', '::'];
    if (listening.some(({ local }) => local.port === this.port && reachable.includes(local.ip))) this.#found();
  }

  /** Only a refusal moves on to the next address. */
  async dial(timeoutMs: number, dial: Dial = (options) => streamPeer(connect(options))): Promise<Peer> {
    let refusal: unknown;
    for (const way of this.#ways) {
      try {
        const peer = await dialFromFreePort({ ...way, port: this.port }, timeoutMs, dial);
        if (way !== this.#ways[0]) this.#ways = [way, ...this.#ways.filter((other) => other !== way)];
        this.#found();
        return peer;
      } catch (error) {
        if (!/^E(?:CONNREFUSED|NETUNREACH|ADDRNOTAVAIL)$/.test(codeOf(error))) throw error;
        refusal ??= error;
      }
    }
    this.isListening = false;
    throw refusal;
  }

  #found(): void {
    this.isListening = true;
    this.hasFailedClient = false;
  }
}

async function dialFromFreePort(options: TcpNetConnectOpts, timeoutMs: number, dial: Dial): Promise<Peer> {
  for (let attempt = 1; ; attempt++) {
    lastSourcePort = (lastSourcePort + 1) % HIGH_PORTS.count;
    const localPort = attempt <= SOURCE_PORT_TRIES ? HIGH_PORTS.first + lastSourcePort : undefined;
    // A socket whose source port is the port that it dials would connect to itself.
    if (localPort === options.port) continue;
    const peer = dial({ ...options, ...SOCKET_OPTIONS, localPort, allowHalfOpen: true });
    try {
      await connected(peer.socket, timeoutMs);
      return peer;
    } catch (error) {
      if (!localPort || !/^EADDR(?:INUSE|NOTAVAIL)$/.test(codeOf(error))) throw error;
      // The next ports are likely to be held by connections of the same age.
      lastSourcePort += Math.floor(Math.random() * HIGH_PORTS.count);
    }
  }
}

async function connected(socket: Socket, timeoutMs: number): Promise<void> {
  const deadline = setTimeout(() => socket.destroy(new Error(`no answer in ${timeoutMs / 1000}s`)), timeoutMs);
  await once(socket, 'connect').finally(() => clearTimeout(deadline));
}

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? '';
}
