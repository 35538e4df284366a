/** One HTTP request and its answer, within limits on time. */
import { type IncomingHttpHeaders, type RequestOptions, request } from 'node:http';
import { Silence } from './timeouts.ts';

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Both count from the moment that there is a connection. */
export interface Limits {
  totalMs: number;
  silenceMs: number;
}

export function exchange(options: RequestOptions, body: string, { totalMs, silenceMs }: Limits): Promise<Answer> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const pending = request(options, (response) => {
      const chunks: Buffer[] = [];
      response.on('error', reject).on('data', (chunk) => {
        chunks.push(chunk);
        timer?.refresh();
      });
      response.on('end', () =>
        resolve({ status: response.statusCode ?? 0, headers: response.headers, body: `${Buffer.concat(chunks)}` }),
      );
    });
    const giveUp = (Kind: new (message: string) => Error, what: string, ms: number): void => {
      const seconds = Number((ms / 1000).toFixed(1));
      pending.destroy(
        new Kind(`the issuer ${options.host} ${what} ${seconds}s. Check its logs, and the network to it.`),
      );
    };
    pending.on('socket', (socket) => {
      const deadline = setTimeout(giveUp, totalMs, Error, 'did not answer within', totalMs);
      timer = setTimeout(() => {
        // If it was this process that stood still, the heartbeats are waiting to be read.
        const { bytesRead } = socket;
        setImmediate(() => {
          if (timer && socket.bytesRead === bytesRead) giveUp(Silence, 'was silent for', silenceMs);
          else timer?.refresh();
        });
      }, silenceMs);
      pending.on('close', () => {
        clearTimeout(deadline);
        clearTimeout(timer);
        timer = undefined;
      });
    });
    pending.on('information', () => timer?.refresh());
    pending.on('error', reject).end(body);
  });
}
