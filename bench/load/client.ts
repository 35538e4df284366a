import { Agent, type AgentOptions, request } from 'node:https';
import { createSecureContext } from 'node:tls';
import { LOOPBACK } from './server.ts';

export interface Answer {
  status: number;
  retryAfter?: string;
  text: string;
}

/** Whom a client expects at the other end. Made once, because a TLS context is dear. */
export type Peer = Pick<AgentOptions, 'secureContext' | 'servername'>;

export function peer(ca: string, servername: string): Peer {
  return { secureContext: createSecureContext({ ca }), servername };
}

/** Keep-alive HTTPS to loopback, with full verification and, like the sidecar, no session resumption. */
export class Client {
  /** How many it has opened. */
  connections = 0;
  private readonly agent: Agent;

  constructor(
    public port: number,
    to: Peer,
  ) {
    this.agent = new Agent({ ...to, keepAlive: true, maxCachedSessions: 0, maxFreeSockets: Infinity, noDelay: true });
  }

  post(path: string, body: string | Buffer, token?: string): Promise<Answer> {
    const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
    const { agent, port } = this;
    return new Promise((resolve, reject) => {
      const call = request({ agent, host: LOOPBACK, port, path, method: 'POST', headers }, (response) => {
        const { statusCode: status = 0, headers } = response;
        let text = '';
        response.setEncoding('utf8').on('error', reject);
        response.on('data', (chunk) => {
          text += chunk;
        });
        response.on('end', () => resolve({ status, retryAfter: headers['retry-after'], text }));
      });
      if (!call.reusedSocket) this.connections++;
      call.on('error', reject).end(body);
    });
  }

  close(): void {
    this.agent.destroy();
  }
}

export class Unexpected extends Error {
  constructor(readonly answer: Answer) {
    super(`unexpected answer ${answer.status}: ${answer.text.slice(0, 300)}`);
  }
}

/** A refusal is cheap, and must never count as work done. */
export function expecting(content: string, answer: Answer): string {
  if (answer.status !== 200 || !answer.text.includes(content)) throw new Unexpected(answer);
  return answer.text;
}
