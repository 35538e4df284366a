/** The shipped sidecar and HAProxy, each between the same client and server on loopback, with the same certificate. */
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { tools } from '../../e2e/support/run.ts';
import { admitPod } from '../../rig/admission.ts';
import { LocalPod } from '../../rig/local-pod.ts';
import type { LocalPodtls } from '../../rig/local-podtls.ts';
import { SIDECAR_NAME } from '../../shared/contract/names.ts';
import { CONFIG_ENV, POD_IPS_ENV } from '../../shared/contract/sidecar-config.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import { LOOPBACK, Server } from '../load/server.ts';

export const NAMESPACE = 'bench';

/** With `proxy` the client's side has TLS, and with `connect` the server's. */
export type Direction = 'proxy' | 'connect';

export interface Sidecar {
  server: Server;
  /** The folder of its certificate. */
  files: string;
  limitMiB: number;
  maxConnections: number;
}

/** With the command, flags and memory limit that the webhook gives it. */
export async function startSidecar(
  podtls: LocalPodtls,
  node: number,
  direction: Direction,
  serverPort: number,
  dir: string,
): Promise<Sidecar> {
  const port = await unusedPort();
  const route = direction === 'proxy' ? `${port}:${serverPort}` : `${port}:${LOOPBACK}:${serverPort}`;
  const annotations = { 'podtls.io/inject': 'true', [`podtls.io/${direction}`]: route };
  const containers = [{ name: 'app', image: 'app', resources: { requests: { memory: '64Mi' } } }];
  const manifest = {
    metadata: { namespace: NAMESPACE, name: `pod-${port}`, annotations },
    spec: { nodeName: 'node', containers },
  };
  const pod = await LocalPod.create(podtls, await admitPod(podtls, manifest));
  await pod.reportIPs([LOOPBACK]);

  const { command = [], resources } = pod.pod.spec?.initContainers?.find(({ name }) => name === SIDECAR_NAME) ?? {};
  const argv = [...(await tools(`node-${node}`)), ...command.slice(1, -1), 'dist/sidecar.cjs'];
  const env = { [CONFIG_ENV]: JSON.stringify(pod.config), [POD_IPS_ENV]: LOOPBACK };
  const server = await Server.start({ argv, port, dir, env });
  const obstacle = await pod.gate([LOOPBACK], 60_000);
  if (obstacle) throw new Error(obstacle);
  const limitMiB = milliUnits(resources?.limits?.memory ?? 0) / 1000 / 2 ** 20;
  const maxConnections = pod.config.credentials[0]?.proxy?.maxConnections ?? 0;
  return { server, files: pod.directory(), limitMiB, maxConnections };
}

/** One thread in TCP mode, with no log. */
export async function startHaproxy(
  files: string,
  direction: Direction,
  serverPort: number,
  dir: string,
): Promise<Server> {
  const port = await unusedPort();
  const tls = `ssl crt ${join(files, 'tls-combined.pem')}`;
  const [front, back] =
    direction === 'proxy' ? [tls, ''] : ['', `${tls} verify required ca-file ${join(files, 'ca.crt')}`];
  const config = `global
  nbthread 1
  maxconn 1000
listen proxy
  mode tcp
  timeout connect 10s
  timeout client 60s
  timeout server 60s
  bind ${LOOPBACK}:${port} ${front}
  server app ${LOOPBACK}:${serverPort} ${back}
`;
  writeFileSync(join(dir, 'haproxy.cfg'), config);
  return Server.start({ argv: [...(await tools('haproxy')), '-f', join(dir, 'haproxy.cfg')], port, dir });
}

/** nginx, which answers `/SIZE` with that many bytes. Given `files`, it demands mutual TLS. */
export async function startServer(
  port: number,
  sizes: number[],
  files: string | undefined,
  dir: string,
): Promise<Server> {
  const tls = `ssl; ssl_protocols TLSv1.3; ssl_certificate ${files}/tls.crt; ssl_certificate_key ${files}/tls.key;
    ssl_verify_client on; ssl_client_certificate ${files}/ca.crt`;
  mkdirSync(join(dir, 'www'), { recursive: true });
  for (const size of sizes) writeFileSync(join(dir, 'www', `${size}`), Buffer.alloc(size));
  const config = `daemon off; master_process off; pid ${dir}/nginx.pid;
events { worker_connections 4096; }
http { access_log off; keepalive_requests 100000000; server { listen ${LOOPBACK}:${port} backlog=4096 ${files ? tls : ''}; root ${dir}/www; } }
`;
  writeFileSync(join(dir, 'nginx.conf'), config);
  return Server.start({ argv: [...(await tools('nginx')), '-e', 'stderr', '-c', join(dir, 'nginx.conf')], port, dir });
}

/** The kernel chooses, since this benchmark shares the machine's loopback with other programs. */
export async function unusedPort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
