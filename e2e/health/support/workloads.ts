/** The apps of the health tests, and a namespace to run them in. */
import { expect } from 'vitest';
import { busyboxImage, deployment, eventually, type Manifest, pod, sharedCluster } from '../../support/index.ts';
import type { PodOptions } from '../../support/manifests.ts';
import { standInFor } from '../../support/stand-in-images.ts';
import { PodHistory } from './pod-history.ts';
import { WATCHING } from './verdicts.ts';

export const FILES = '/var/run/podtls';

/** Its log is the certificate that it holds. */
export const READS_ONCE = ['sh', '-c', `cat ${FILES}/tls.key >/dev/null; cat ${FILES}/tls.crt; exec sleep 86400`];
export const REREADS = ['sh', '-c', `while :; do read -r line <${FILES}/tls.key; sleep 1; done`];
/** A script for `sh`, which rereads the key on SIGHUP. */
export const RELOADS_ON_HUP = `load() { read -r line <${FILES}/tls.key; }; trap load HUP; load; touch /tmp/up
  while :; do sleep 86400 & wait; done`;

export type World = Awaited<ReturnType<typeof newWorld>>;
/** `image` is a public image's name, for which a local one stands in. Without it the pod runs busybox. */
export type App = Partial<PodOptions>;

let lastStart: Promise<unknown> = Promise.resolve();

/** A short lifetime runs from the first certificate, so pods that all start at once would use it up on a small machine. */
export function inTurn<T>(start: () => Promise<T>): Promise<T> {
  const started = lastStart.then(start);
  lastStart = started.catch(() => {});
  return started;
}

export async function newWorld(prefix: string) {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix, podSecurity: 'baseline' });
  const history = await PodHistory.of(ns);
  const podOf = async ({ image, ...app }: App) =>
    pod({ ...app, image: await cluster.load(image ? standInFor(image) : busyboxImage()) });

  /** Creates a pod or a workload, and gives its first pod once all are Ready. */
  async function start(object: Manifest): Promise<Manifest> {
    const { app } = (object.spec.template ?? object).metadata.labels;
    await ns.create(object);
    await eventually(() => expect(history.serving(app)).toHaveLength(object.spec.replicas ?? 1), WATCHING);
    return history.serving(app)[0];
  }

  return {
    cluster,
    ns,
    history,
    podOf,
    start,
    startPod: async (app: App) => start(await podOf(app)),
    deploy: async (app: App, replicas = 1) => start(deployment(await podOf(app), replicas)),
  };
}

export function endOfThreeLifetimes(history: PodHistory, app: string, lifetimeMs: number): number {
  return Date.parse(history.pods(app)[0].metadata.creationTimestamp) + 3 * lifetimeMs;
}

export function listensOn(containerPort: number, name: string) {
  const readinessProbe = { tcpSocket: { port: containerPort }, periodSeconds: 1, timeoutSeconds: 10 };
  return { ports: [{ name, containerPort }], readinessProbe };
}

/** On port 8443, with its files in /tmp. It is PID 1, unless the pod shares its processes. */
export function nginx(annotations: Record<string, string>): App {
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((each) => `${each}_temp_path /tmp/${each};`);
  const config = `daemon off; pid /tmp/nginx.pid; events {}
    http {
      access_log off; ${folders.join(' ')}
      server { listen 8443 ssl; ssl_certificate ${FILES}/tls.crt; ssl_certificate_key ${FILES}/tls.key; return 200; }
    }`;
  return {
    image: 'nginx',
    command: ['sh', '-c', `echo '${config}' >/tmp/nginx.conf; exec nginx -e stderr -c /tmp/nginx.conf`],
    annotations,
    container: { ...listensOn(8443, 'https'), volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }] },
    spec: { volumes: [{ name: 'tmp', emptyDir: { medium: 'Memory' } }] },
  };
}

/** On port 6379, whose name does not say that it is TLS. */
export function redis(annotations: Record<string, string>, env: object[] = []): App {
  const files = `--tls-cert-file ${FILES}/tls.crt --tls-key-file ${FILES}/tls.key --tls-ca-cert-file ${FILES}/ca.crt`;
  return {
    image: 'redis',
    command: `redis-server --port 0 --tls-port 6379 --tls-auth-clients no --requirepass right ${files}`.split(' '),
    annotations,
    container: { ...listensOn(6379, 'redis'), env },
  };
}

/** The pod `server`, on port 8443. It takes each renewal by itself, and logs its verdict on each client's certificate. */
export function mutualServer(annotations: Record<string, string>): App {
  const program = `const fs = require('fs');
    const files = () => {
      const [pair, ca] = ['tls-combined.pem', 'ca.crt'].map((name) => fs.readFileSync('${FILES}/' + name));
      return { key: pair, cert: pair, ca };
    };
    const options = { ...files(), requestCert: true, rejectUnauthorized: false };
    const server = require('https').createServer(options, ({ socket }, response) => {
      const { serialNumber } = socket.getPeerCertificate();
      console.log(socket.authorized ? 'accepted' : socket.authorizationError, serialNumber);
      response.setHeader('connection', 'close').setHeader('content-type', 'text/plain').end();
    });
    server.listen(8443);
    fs.watch('${FILES}', (_, name) => name === '..data' && server.setSecureContext(files()));`;
  const container = listensOn(8443, 'api');
  return { name: 'server', image: 'node', command: ['node', '-e', program], annotations, container };
}

/** The serials of the clients that a `mutualServer` has accepted. It must have refused none. */
export async function acceptedClients({ ns }: World, server: Manifest): Promise<string[]> {
  const verdicts = [...new Set((await ns.logs(server.metadata.name)).trim().split('\n'))];
  expect(verdicts.filter((line) => !line.startsWith('accepted '))).toEqual([]);
  return verdicts.map((line) => line.replace('accepted ', ''));
}
