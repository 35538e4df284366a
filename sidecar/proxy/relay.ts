/** Carries one accepted connection to the app and back. */
import { connect, type Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Traffic } from './metrics.ts';
import { pump, READ_BYTES } from './pump.ts';

const LOOPBACK = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
];
/** Every read from an app lands here and is copied at once. Its size bounds what a slow client makes us hold. */
const READ_BUFFER = Buffer.allocUnsafeSlow(READ_BYTES);

export interface RelayOptions {
  appPort: number;
  traffic: Traffic;
  connectMs: number;
  /** How long a client may stay silent and connected after the app has finished. */
  lingerMs(): number;
  /** Called once, with the error if the app could not be reached. */
  connected(error?: Error): void;
}

/** Each direction stops reading while the other side is behind, and ends by itself, so half-close passes through. */
export function relay(client: TLSSocket, { appPort, traffic, connectMs, lingerMs, connected }: RelayOptions): void {
  client.allowHalfOpen = true;
  const toClient = pump(() => app, client);
  const app: Socket = dialApp(appPort, connectMs, (length) => {
    traffic.bytesToClient.inc(length);
    return toClient(READ_BUFFER.subarray(0, length));
  });
  let isConnected = false;
  const deadline = setTimeout(() => app.destroy(new Error(`no answer in ${connectMs / 1000}s`)), connectMs);

  app.once('connect', () => {
    isConnected = true;
    clearTimeout(deadline);
    connected();
    const toApp = pump(() => client, app);
    client.on('data', (chunk: Buffer) => {
      traffic.bytesToApp.inc(chunk.length);
      if (!toApp(chunk)) client.pause();
    });
    if (client.readableEnded) app.end();
    else client.once('end', () => app.end());
  });

  app.once('end', () => client.end());
  client.once('finish', () => client.setTimeout(lingerMs()));
  client.on('timeout', () => {
    // A paused client is silent only because the app is slow to read.
    if (client.isPaused()) client.setTimeout(lingerMs());
    else client.destroy();
  });

  // A failure must not look like the end of the data, so it gets no orderly close. What the app has sent still goes out.
  app.on('error', (error) => {
    if (!isConnected) connected(error);
    if (client.writableEnded) client.destroySoon();
    else if (client.writableLength === 0) client.destroy();
    else client.write('', () => client.destroy());
  });
  client.once('close', () => {
    clearTimeout(deadline);
    if (app.writableEnded && app.readableEnded) return;
    if (isConnected && !app.destroyed && !app.writableEnded) app.resetAndDestroy();
    else app.destroy();
  });
}

/** `onData` returns false to stop reading until `resume`. */
function dialApp(port: number, connectMs: number, onData: (length: number) => boolean): Socket {
  return connect({
    port,
    // The sidecar's image may have no /etc/hosts entry to go by, and an app may listen on either family.
    host: 'localhost',
    lookup: (_host, _options, found) => found(null, LOOPBACK),
    autoSelectFamily: true,
    // Only a refusal moves on to the next address. By default, so would a quarter second in which we were busy.
    autoSelectFamilyAttemptTimeout: connectMs,
    allowHalfOpen: true,
    noDelay: true,
    onread: { buffer: READ_BUFFER, callback: onData },
  });
}
