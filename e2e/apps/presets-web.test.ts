// Takes about 215 s. The tests mostly wait for renewals, and so run together.
import { expect, test, vi } from 'vitest';
import { askPrometheus, readyPodOf } from '../support/app-examples.ts';
import { CURL, HELLO } from '../support/example-clients.ts';
import { PATIENTLY, ROTATION_TIMEOUT, startExample, throughRotation } from '../support/example-rotation.ts';
import { attempt, eventually, tools } from '../support/index.ts';
import { NATS_CLIENT, natsHandshake } from '../support/nats.ts';

vi.setConfig({ maxConcurrency: 8, testTimeout: ROTATION_TIMEOUT });

/** With TLS 1.3 the server's alert may be lost to the reset that follows. */
const JAVA_REFUSAL = /alert (certificate unknown|bad certificate|unknown ca)|curl: \((52|55|56)\)/;

test.concurrent.for([
  ['tomcat', '60s', JAVA_REFUSAL],
  ['go', '45s', /alert bad certificate|curl: \((55|56)\)/],
])('%s stays up through renewals and a CA rotation', async ([name, lifetime, refusal]) => {
  await throughRotation(await startExample(name, lifetime), { ...HELLO, refusal, port: 8443 });
});

test.concurrent("Jetty's SNI host check passes the pod's IP, through renewals and a CA rotation", async () => {
  const example = await startExample('jetty');
  await throughRotation(example, {
    ...HELLO,
    refusal: JAVA_REFUSAL,
    port: 8443,
    command: `${HELLO.command}; ${CURL} -H 'Host: other.example' "https://$HOST:8443" | grep 'ERROR 400.*SNI'`,
  });
});

test.concurrent('Prometheus scrapes a plain exporter behind the proxy through renewals and a CA rotation', async () => {
  // Prometheus keeps its connection, so curl is admitted too, and makes new ones.
  const example = await startExample('node-exporter', '45s', ({ name }) => ({
    'podtls.io/proxy-clients': `${name}/prometheus, ${name}/default`,
  }));
  const { ns, className } = example;
  const { network } = ns.cluster;
  const [ipv4, ipv6] = await ns.podIPs(example.pods[0].metadata.name);
  const prometheus = await readyPodOf(ns, 'prometheus');
  await expect(network.request(`http://${prometheus.ip}:9090/-/ready`)).rejects.toThrow();
  const ask = (path) => askPrometheus(ns, path);
  const query = async (text) => (await ask(`query?query=${encodeURIComponent(text)}`)).result;
  await eventually(async () => expect(await query('node_load1')).toHaveLength(1), PATIENTLY);
  expect((await ask('status/config')).yaml).not.toMatch(/server_name|insecure_skip_verify: true/);
  const since = Date.now();

  await ns.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'stranger' } });
  const annotations = { 'podtls.io/class': className };
  await ns.startPod({ name: 'stranger', annotations, spec: { serviceAccountName: 'stranger' } });
  const pem = await ns.readFile('stranger', '/var/run/podtls/tls-combined.pem');
  const ca = await ns.trust(`class.${className}.crt`);
  await expect(network.request(`https://${ipv4}:9100/metrics`, { ca, cert: pem, key: pem })).rejects.toThrow();
  await expect(network.request(`https://${ipv4}:9100/metrics`, { ca })).rejects.toThrow();
  await expect(network.request(`http://${ipv4}:9100/metrics`)).rejects.toThrow();
  await ns.delete('Pod', 'stranger');

  await throughRotation(example, {
    image: 'curlimages/curl',
    command: `${CURL} -f "https://$HOST:9100/metrics" | grep node_load1`,
    refusal: /curl: \((52|55|56)\)/,
    hosts: [ipv4, `[${ipv6}]`],
    port: 9100,
  });

  expect((await ns.events(prometheus.name)).map(({ reason }) => reason)).not.toContain('EvictedForRenewal');
  const scrapes = await query(`up[${Math.floor((Date.now() - since) / 1000)}s]`);
  expect(scrapes).toMatchObject([{ metric: { instance: `${ipv4}:9100` } }]);
  expect(scrapes[0].values.length).toBeGreaterThan(10);
  expect(scrapes[0].values.filter(([, up]) => up !== '1')).toEqual([]);

  const input = (await network.request(`http://${ipv4}:9405/metrics`)).text;
  expect(input).toMatch(/^podtls_proxy_connections_total\{.*result="client_refused"\} 3$/m);
  const [promtool] = await tools('promtool');
  expect(await attempt([promtool, 'check', 'metrics'], { input })).toEqual({ code: 0, stdout: '', stderr: '' });
});

test.concurrent('httpd stays up through renewals and a CA rotation', async () => {
  await throughRotation(await startExample('httpd', '45s'), {
    image: 'curlimages/curl',
    command: `${CURL} -f "https://$HOST:8443" | grep 'It works'`,
    refusal: /error: 403/,
    port: 8443,
  });
});

test.concurrent('NATS stays up through renewals and a CA rotation', async () => {
  const example = await startExample('nats', '45s');
  await throughRotation(example, { ...NATS_CLIENT, port: 4222, handshake: natsHandshake });
  // Only a handshake after the greeting gives this metric a value.
  const metrics = await example.ns.cluster.network.request(`http://${example.pods[0].status.podIP}:9405/metrics`);
  expect(metrics.text).toMatch(/^podtls_served_certificate_stale\{.*\} 0$/m);
});
