/**
 * Reaches the cluster through one `kubectl proxy`, so that every kind of login, proxy and CA file works as it does
 * there, and a login plugin runs once. The proxy listens on a socket in a folder that only the user can enter.
 */
import { spawn, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { type Call, headersOf, transportOver } from '../../kube/transport.ts';
import type { Connection } from './client.ts';
import type { ClusterFlags } from './kubeconfig.ts';

const CONTEXT_FIELDS = ['contexts[0].context.namespace', 'clusters[0].cluster.server', 'users[0].user.exec.command'];
const SILENCE_MS = 20_000;
/** A login plugin may wait for a person. */
const LOGIN_MS = 300_000;
/** kubectl logs each failed request, which we report by ourselves. */
const LOG_LINE = /^[EWI]\d{4} .*\n?/gm;
/** The path of a socket has at most 103 bytes on macOS. */
const MAX_FOLDER_BYTES = 80;

/** Undefined if there is no kubectl, or it finds no context. Node on Windows cannot use a Unix socket. */
export function connectThroughKubectl({ kubeconfig, context, as }: ClusterFlags): Connection | undefined {
  if (process.platform === 'win32') return undefined;
  const flags = Object.entries({ kubeconfig, context, as }).flatMap(([name, value]) =>
    value ? [`--${name}=${value}`] : [],
  );
  const output = `--output=jsonpath=${CONTEXT_FIELDS.map((field) => `{.${field}}`).join('{"\\n"}')}`;
  const view = spawnSync('kubectl', ['config', 'view', '--minify', output, ...flags], { encoding: 'utf8' });
  if (view.status !== 0) return undefined;
  const [namespace, server, plugin] = view.stdout.split('\n');

  let socket: Promise<string> | undefined;
  const send = transportOver(async (call) => {
    socket ??= startProxy(flags);
    return sendTo(await socket, call, plugin ? LOGIN_MS : SILENCE_MS);
  });
  return { namespace, server, send };
}

/** Gives the socket's path once the proxy listens. */
function startProxy(flags: string[]): Promise<string> {
  const folder = mkdtempSync(join(Buffer.byteLength(tmpdir()) > MAX_FOLDER_BYTES ? '/tmp' : tmpdir(), 'podtls-'));
  const socket = join(folder, 'api');
  const proxy = spawn('kubectl', ['proxy', `--unix-socket=${socket}`, '--append-server-path', ...flags], {
    stdio: ['inherit', 'pipe', 'pipe'],
  });
  process.on('exit', () => {
    proxy.kill();
    rmSync(folder, { recursive: true, force: true });
  });
  // A signal would otherwise end us without that cleanup.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => process.exit(128 + constants.signals[name]));
  }

  let isListening = false;
  let complaint = '';
  proxy.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    // Once the proxy listens, this output comes from a login plugin that talks to the user.
    if (isListening) process.stderr.write(chunk.replace(LOG_LINE, ''));
    else complaint += chunk;
  });
  return new Promise((resolve, reject) => {
    proxy.stdout.on('data', () => {
      isListening = true;
      resolve(socket);
    });
    proxy
      .on('error', reject)
      .on('close', () => reject(new Error(`kubectl: ${complaint.replace(/^error: /, '').trim()}`)));
  });
}

async function sendTo(socketPath: string, call: Call, timeout: number): Promise<IncomingMessage> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const pending = request({ socketPath, method: call.method, path: call.path, headers: headersOf(call) }, resolve);
    pending.setTimeout(timeout, () => pending.destroy(new Error('no answer in time')));
    pending.on('error', reject).end(call.body && JSON.stringify(call.body));
  });
  // The API server's errors are JSON, so this one is the proxy's own.
  if (response.statusCode === 500 && response.headers['content-type']?.startsWith('text/plain')) {
    throw new Error((await text(response)).trim());
  }
  return response;
}
