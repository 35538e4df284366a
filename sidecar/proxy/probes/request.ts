/** Makes a probe's request as the kubelet would, and gives the HTTP status that tells the kubelet of the result. */
import { once } from 'node:events';
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { type ClientHttp2Stream, connect as connectHttp2, type OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { ProbeRequest } from '../../../shared/contract/proxy.ts';

const MAX_REDIRECTS = 10;
const USER_AGENT = 'kube-probe/podtls';
/** A HealthCheckResponse whose first field is SERVING, behind gRPC's five bytes of framing. */
const SERVING = Buffer.from([0x08, 0x01]);
const MAX_GRPC_ANSWER_BYTES = 1024;

export interface Attempt {
  /** The pod's IP and the probe's port. */
  authority: string;
  signal: AbortSignal;
  dial(): Promise<Socket>;
}

type Headers = Record<string, string[]>;
type Get = (path: string, headers: Headers, attempt: Attempt) => Promise<{ status: number; location?: string }>;

/** Throws if the app gives no answer. */
export async function runProbe(request: ProbeRequest, attempt: Attempt): Promise<number> {
  if (request.kind === 'grpc') return checkHealth(request.service, attempt);
  if (request.kind !== 'tcp') return follow(request, request.kind === 'h2' ? getHttp2 : getHttp1, attempt);
  (await attempt.dial()).destroySoon();
  return 200;
}

/** The kubelet follows redirects to the same host, and takes any other for a success. */
async function follow(request: Extract<ProbeRequest, { path: string }>, get: Get, attempt: Attempt): Promise<number> {
  const stated: Headers = Object.create(null);
  for (const [name, value] of request.headers)
    stated[name.toLowerCase()] = [...(stated[name.toLowerCase()] ?? []), value];
  const headers = { host: [attempt.authority], 'user-agent': [USER_AGENT], accept: ['*/*'], ...stated };
  let url = new URL(`http://${attempt.authority}${request.path.startsWith('/') ? '' : '/'}${request.path}`);
  for (let redirects = 0; redirects < MAX_REDIRECTS; redirects++) {
    const { status, location } = await get(url.pathname + url.search, headers, attempt);
    if (status < 200 || status >= 400) return Math.max(status, 400);
    const next = status >= 300 && location ? new URL(location, url) : undefined;
    if (next?.host !== url.host) return 200;
    url = next;
  }
  throw new Error(`stopped after ${MAX_REDIRECTS} redirects`);
}

const getHttp1: Get = async (path, { host = [], ...headers }, { dial, signal }) => {
  const socket = await dial();
  const all = { ...headers, host: host[0], connection: 'close' };
  try {
    const request = httpRequest({ path, headers: all, signal, createConnection: () => socket });
    const [response] = (await once(request.on('error', () => {}).end(), 'response')) as [IncomingMessage];
    // The app would log a reset if its answer were cut off. The signal ends one that is endless.
    response.on('error', () => {}).resume();
    return { status: response.statusCode ?? 0, location: response.headers.location };
  } catch (error) {
    socket.destroy();
    throw error;
  }
};

const getHttp2: Get = (path, { host = [], ...headers }, attempt) => {
  const joined = Object.fromEntries(Object.entries(headers).map(([name, values]) => [name, values.join(', ')]));
  return withStream({ ...joined, ':path': path, ':authority': host[0] }, attempt, async (stream) => {
    const [answer] = (await once(stream.end(), 'response', attempt)) as [IncomingHttpHeaders];
    return { status: Number(answer[':status']), location: answer.location };
  });
};

/** `grpc.health.v1.Health/Check`. Its request has one field, the service's name. */
function checkHealth(service: string, attempt: Attempt): Promise<number> {
  const name = Buffer.from(service);
  const length = name.length < 128 ? [name.length] : [(name.length & 0x7f) | 0x80, name.length >> 7];
  const message = Buffer.concat([Buffer.alloc(5), Buffer.from([0x0a, ...length]), name]);
  message.writeUInt32BE(message.length - 5, 1);
  const headers = {
    ':method': 'POST',
    ':path': '/grpc.health.v1.Health/Check',
    'content-type': 'application/grpc',
    'user-agent': USER_AGENT,
    te: 'trailers',
  };
  return withStream(headers, attempt, async (stream) => {
    let answer = Buffer.alloc(0);
    let status: unknown;
    for (const event of ['response', 'trailers']) stream.on(event, (fields) => (status = fields['grpc-status']));
    stream.on('data', (chunk: Buffer) => (answer = Buffer.concat([answer, chunk]).subarray(0, MAX_GRPC_ANSWER_BYTES)));
    await once(stream.end(message), 'close', attempt);
    if (status !== '0') throw new Error(`the gRPC health check ended with the status ${status}`);
    if (!answer.subarray(5, 7).equals(SERVING)) throw new Error('the gRPC health check does not answer SERVING');
    return 200;
  });
}

async function withStream<T>(
  headers: OutgoingHttpHeaders,
  { authority, dial }: Attempt,
  use: (stream: ClientHttp2Stream) => Promise<T>,
): Promise<T> {
  const socket = await dial();
  const session = connectHttp2(`http://${authority}`, { createConnection: () => socket }).on('error', () => {});
  try {
    return await use(session.request(headers).on('error', () => {}));
  } finally {
    session.destroy();
    socket.destroySoon();
  }
}
