import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { connect } from 'node:tls';
import { onTestFinished } from 'vitest';
import { eventually } from '../../support/rig.ts';

export const POD_IP = '127.0.0.1';

/** A plain TCP app that allows half-close. By default it echoes. Gives its port. */
export async function startApp(serve = (socket) => socket.pipe(socket), host = '127.0.0.1') {
  const sockets = [];
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.push(socket.on('error', () => {}));
    serve(socket);
  });
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

export async function freePort() {
  const server = createServer().listen(0, POD_IP);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** A new connection that has verified the proxy's certificate for the pod's IP. */
export async function dial(port, options) {
  const client = connect({ host: POD_IP, port, allowHalfOpen: true, ...options });
  onTestFinished(() => client.destroy());
  await once(client, 'secureConnect');
  return client.on('error', () => {});
}

/** What an echoing app answers on `client`, or undefined if the connection ends first. */
export function echo(client, text = 'ping') {
  return new Promise((resolve) => {
    if (client.readableEnded || client.destroyed) return resolve(undefined);
    client.once('data', (chunk) => resolve(String(chunk)));
    for (const event of ['end', 'close']) client.once(event, () => resolve(undefined));
    client.write(text);
  });
}

/** A pod of the rig whose sidecar is the shipped bundle, in front of an echoing app. */
export async function startProxyPod(rig, annotations = {}, { tlsPort, appPort, wait = true } = {}) {
  const port = tlsPort ?? (await freePort());
  const proxy = `${port}:${appPort ?? (await startApp())}`;
  const pod = await rig.createPod({ name: 'proxied', annotations: { proxy, ...annotations } });
  await pod.reportIPs([POD_IP]);
  const lines = [];
  const launch = () => {
    const env = { PODTLS_CONFIG: JSON.stringify(pod.config), PODTLS_POD_IPS: POD_IP };
    const child = spawn(process.execPath, ['dist/sidecar.cjs'], { env });
    onTestFinished(() => child.kill('SIGKILL'));
    createInterface(child.stdout).on('line', (line) => lines.push(JSON.parse(line)));
    return { child, exited: once(child, 'exit') };
  };
  const started = {
    pod,
    port,
    lines,
    launch,
    ...launch(),
    dial: (options?) => dial(port, { ca: pod.read('ca.crt'), ...options }),
  };
  if (wait) await eventually(() => lines.find(({ msg }) => msg === 'files published').msg);
  return started;
}
