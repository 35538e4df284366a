import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { isIP, isIPv6, type Socket } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import tls from 'node:tls';

export interface RequestOptions extends Pick<https.RequestOptions, 'method' | 'ca' | 'cert' | 'key' | 'servername'> {
  headers?: http.OutgoingHttpHeaders;
  /** A string or a Buffer goes as it is, and anything else as JSON. */
  body?: unknown;
  /** Reuse connections. Off by default, since an open connection hides a change of certificate. */
  keepAlive?: boolean;
  timeout?: number;
}

export interface Reply {
  status: number;
  headers: http.IncomingHttpHeaders;
  text: string;
  /** Parsed if it is JSON, and else the text. */
  body: any;
}

/** Dials inside a cluster's network, with its DNS, through e2e/cluster/tunnel.mjs. */
export class Network {
  private readonly socketPath: string;
  private readonly pools = { plain: this.agent(false, true), secure: this.agent(true, true) };

  constructor(clusterDir: string) {
    this.socketPath = join(clusterDir, 'tunnel.sock');
  }

  async connect(host: string, port: number): Promise<Socket> {
    const headers = { 'x-host': host, 'x-port': port };
    const signal = AbortSignal.timeout(30_000);
    const call = http.request({ socketPath: this.socketPath, method: 'CONNECT', agent: false, headers }).end();
    const [response, socket, head] = await once(call, 'connect', { signal }).catch((error) => {
      call.on('error', () => {}).destroy();
      throw new Error(`could not connect to ${hostPort(host, port)}: ${error.message}`);
    });
    if (response.statusCode !== 200) {
      socket.destroy();
      throw new Error(response.statusMessage);
    }
    if (head.length > 0) socket.unshift(head);
    return socket;
  }

  /** One HTTP or HTTPS call. Any status is a Reply. */
  async request(url: string, { body, keepAlive, timeout = 90_000, ...options }: RequestOptions = {}): Promise<Reply> {
    const secure = url.startsWith('https:');
    const payload = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const call = (secure ? https : http).request(url, {
      method: payload === undefined ? 'GET' : 'POST',
      ...options,
      headers: { ...(payload !== undefined && { 'content-type': 'application/json' }), ...options.headers },
      agent: keepAlive ? this.pools[secure ? 'secure' : 'plain'] : this.agent(secure, false),
      signal: AbortSignal.timeout(timeout),
    });
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      // Node sends the body of a DELETE with no length, unless told it.
      if (payload !== undefined) call.setHeader('content-length', Buffer.byteLength(payload));
      call.on('response', resolve).on('error', reject).end(payload);
    });
    const text = await readText(response);
    const isJson = text !== '' && response.headers['content-type']?.includes('json');
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      text,
      body: isJson ? JSON.parse(text) : text,
    };
  }

  private agent(secure: boolean, keepAlive: boolean): http.Agent {
    const dial = (options: tls.ConnectionOptions, done: (error: Error | null, socket?: Duplex) => void) => {
      this.connect(options.host ?? '', Number(options.port))
        .then((socket) => (secure ? tls.connect({ ...options, socket, checkServerIdentity }) : socket))
        .then((socket) => done(null, socket), done);
    };
    return Object.assign(new (secure ? https : http).Agent({ keepAlive }), { createConnection: dial });
  }
}

/** `host:port` as a URL wants it, with brackets around an IPv6 address. */
export function hostPort(host: string, port: number): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

// Some Node releases mismatch IPv6 names in their own check.
function checkServerIdentity(host: string, certificate: tls.PeerCertificate): Error | undefined {
  if (isIP(host) && new X509Certificate(certificate.raw).checkIP(host)) return undefined;
  return tls.checkServerIdentity(host, certificate);
}
