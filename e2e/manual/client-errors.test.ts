// Takes about 15 s. It needs no cluster: the real issuer and sidecar run on loopback.
/** Provokes the errors that the troubleshooting page quotes from curl, Go, Java and Node. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { SERVICES } from '../../kube/resources.ts';
import { expectQuoted, troubleshootingRows } from '../../test/support/manual-samples.ts';
import { startRig } from '../../test/support/rig.ts';
import { attempt, defer, eventually, run, tools } from '../support/index.ts';
import { CACHE_DIR, RUN_DIR } from '../support/settings.ts';

const CLIENTS = ['curl', 'Go', 'Java', 'Node'];
const FULL_NAME = 'hello.demo.svc';
const NODE_CLIENT = 'fetch(process.argv[1]).then((answer) => answer.text()).then(console.log)';

let folder: string;
let programs: Record<string, string>;
let current: { port: number; expiresAt: number };
let shortLived: typeof current;

beforeAll(async () => {
  folder = mkdtempSync(join(RUN_DIR, 'client-errors-'));
  defer(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'hosts'), `127.0.0.1 localhost ${FULL_NAME} hello\n`);

  const rig = await startRig({}, defer);
  rig.putNamespace('demo');
  rig.cluster.put(SERVICES, { metadata: { namespace: 'demo', name: 'hello' }, spec: { selector: { app: 'hello' } } });
  shortLived = await serveFirstCertificate(rig, 'short-lived', '10s');
  current = await serveFirstCertificate(rig, 'current', '1h');

  const [curl, go, java, node] = await tools('curl', 'go', 'java', 'node-24');
  programs = { curl, java, node, go: join(folder, 'fetch') };
  const env = { GOCACHE: join(CACHE_DIR, 'go-build'), GOPATH: join(folder, 'go') };
  await run([go, 'build', '-o', programs.go, 'e2e/judges/fetch.go'], { env });
  await run([java, '-XX:TieredStopAtLevel=1', 'com.sun.tools.javac.Main', '-d', folder, 'e2e/judges/Fetch.java']);
});

/** An app that reads its files once. The clients get a copy of its trust files. */
async function serveFirstCertificate(rig, name: string, lifetime: string) {
  const annotations = { lifetime, format: 'pem,pkcs12' };
  const pod = await rig.startPod({ name, namespace: 'demo', labels: { app: 'hello' }, annotations });
  const pair = pod.read('tls-combined.pem');
  for (const file of ['ca.crt', 'truststore.p12']) copyFileSync(join(pod.directory(), file), join(folder, file));
  const server = createServer({ cert: pair, key: pair }, (_, response) => response.end('hello\n'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return { port: (server.address() as AddressInfo).port, expiresAt: Date.parse(new X509Certificate(pair).validTo) };
}

/** Runs a client with no proxy variables, and with a hosts file of its own in place of cluster DNS. */
function fetchWith(client: string, url: string, { trusting = true } = {}) {
  const ca = join(folder, 'ca.crt');
  const store = [`trustStore=${join(folder, 'truststore.p12')}`, 'trustStorePassword=changeit'];
  const javaTrust = trusting ? store.map((setting) => `-Djavax.net.ssl.${setting}`) : [];
  const trust = trusting ? [`CURL_CA_BUNDLE=${ca}`, `SSL_CERT_FILE=${ca}`, `NODE_EXTRA_CA_CERTS=${ca}`] : [];
  const command = {
    curl: [programs.curl, '-qsS'],
    Go: [programs.go],
    Java: [programs.java, '-XX:TieredStopAtLevel=1', ...javaTrust, '-cp', folder, 'Fetch'],
    Node: [programs.node, '-e', NODE_CLIENT],
  }[client];
  const withHosts = ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"'];
  return attempt([...withHosts, join(folder, 'hosts'), 'env', '-i', ...trust, ...command, url]);
}

async function expectError(heading: string, client: string, url: string, options?: { trusting: boolean }) {
  const errors = Object.fromEntries(troubleshootingRows(heading));
  expect(Object.keys(errors)).toEqual(CLIENTS);
  const { code, stderr } = await fetchWith(client, url, options);
  expect(code).not.toBe(0);
  expectQuoted(errors[client], stderr);
}

describe.each(CLIENTS)('%s', (client) => {
  test("accepts a current certificate under the Service's full name", async () => {
    const outcome = await fetchWith(client, `https://${FULL_NAME}:${current.port}`);
    expect(outcome).toMatchObject({ code: 0, stdout: expect.stringContaining('hello') });
  });

  test('prints the quoted error for an unknown authority', () =>
    expectError('The authority is unknown', client, `https://${FULL_NAME}:${current.port}`, { trusting: false }));

  test('prints the quoted error for the short name', () =>
    expectError('The name is wrong', client, `https://hello:${current.port}`));

  test('prints the quoted error for an expired certificate', async () => {
    // A certificate is valid through its last second.
    await eventually(() => Date.now() > shortLived.expiresAt + 1000);
    await expectError('The certificate has expired', client, `https://${FULL_NAME}:${shortLived.port}`);
  });
});
