// Takes about 50 s.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { verifyStrictly } from '../../test/support/openssl.ts';
import { loadUnderPublicNames } from '../support/app-examples.ts';
import { type Cluster, defer, eventually, type Namespace, sharedCluster } from '../support/index.ts';
import { runScript, stepsOf } from '../support/manual-steps.ts';
import { NODE_VERSION } from '../support/settings.ts';
import { watchSidecar } from '../support/sidecar-memory.ts';

const FLEET_SIZES = (process.env.E2E_HOSTS ?? '1000').split(',').map(Number);
const DEFAULT_LIMIT_MIB = 96;
const FILES = '/var/run/podtls';
const [SET_UP] = stepsOf('guides/hosts');

let cluster: Cluster;
let ns: Namespace;
let printed: string;

beforeAll(async () => {
  cluster = await sharedCluster();
  ns = await cluster.namespace({ prefix: 'hosts', labels: { 'example.com/fleet': 'true' } });
  await loadUnderPublicNames(cluster, 'hosts');
  defer(() => cluster.delete('CredentialClass', 'fleet'));
  defer(() => cluster.delete('Namespace', 'fleet'));
  // The shared cluster has the Helm value already.
  printed = await runScript(cluster, SET_UP.script.replace(/^helm upgrade .*/, ''));
  await ns.trust('class.fleet.crt');
});

const entry = (host: string, ip = '192.0.2.10') => `dns=${host}.ctlplane.example.com, ip=${ip}`;
const putList = (name: string, data: object) =>
  ns.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });
const asking = (list: string) => ({ 'podtls.io/class': 'fleet', 'podtls.io/hosts': list });
const shell = async (pod: string, script: string) => (await ns.exec(pod, ['sh', '-ec', script])).trim().split('\n');

test("the guide's commands run the example Job, which sees a folder for each host", () => {
  expect(printed).toContain(SET_UP.output);
});

test('a bad entry is named in an Event, and a changed list reaches the pod and fires reload', async () => {
  await putList('live', { a: entry('a'), b: 'dns=b.example.org', c: entry('c') });
  const hook = `while :; do printf 'HTTP/1.0 200 OK\\r\\n\\r\\n' | nc -l -p 8081; done`;
  const annotations = { ...asking('live'), 'podtls.io/reload': 'http://127.0.0.1:8081/reload' };
  await ns.createPod({ name: 'live', command: ['sh', '-c', hook], annotations });
  await eventually(async () => {
    const { message } = (await ns.events('live')).find(({ reason }) => reason === 'NameNotAllowed');
    expect(message).toMatch(/^host b in the ConfigMap .*\/live: "b\.example\.org".*dnsPatterns/);
  });
  await putList('live', { a: entry('a'), b: entry('b'), c: entry('c') });
  await ns.ready('live');

  expect(
    await shell('live', `cd ${FILES}; ls | xargs; echo */; cp -rL * /tmp; cd /tmp; find * -type f | sort | xargs`),
  ).toEqual(['a b c ca.crt', 'a/ b/ c/', 'a/tls.crt a/tls.key b/tls.crt b/tls.key c/tls.crt c/tls.key ca.crt']);
  expect(await shell('live', `cp -rL ${FILES} /tmp/all; ls /tmp/all | xargs; ls /tmp/all/a | xargs`)).toEqual([
    'a b c ca.crt',
    'tls.crt tls.key',
  ]);
  const before = await ns.readFile('live', `${FILES}/a/tls.crt`);

  await putList('live', { a: entry('a'), b: entry('b', '192.0.2.99') });
  await eventually(async () => expect(await ns.logs('live')).toContain('POST /reload'));
  expect(await ns.readFile('live', `${FILES}/a/tls.crt`)).toBe(before);
  const changed = await ns.readFile('live', `${FILES}/b/tls.crt`);
  expect(verifyStrictly(changed, await ns.trust('class.fleet.crt'), '-verify_ip', '192.0.2.99')).toContain('OK');
  await eventually(async () => expect(await shell('live', `find ${FILES}/ -name c | wc -l`)).toEqual(['0']));
});

// It also prints the peak behind the memory limits of docs/guides/hosts.md. The time is not asserted, since other tests share the machine.
test.each(FLEET_SIZES)('a fleet of %i hosts starts', async (size) => {
  const name = `fleet-${size}`;
  const hosts = Array.from({ length: size }, (_, index) => `compute-${index}`);
  await putList(name, Object.fromEntries(hosts.map((host) => [host, entry(host)])));
  const container = { resources: { requests: { memory: '8Mi' } } };
  const { metadata, spec } = await ns.createPod({ name, annotations: asking(name), container });
  const created = performance.now();
  const watch = watchSidecar(metadata.uid);
  await ns.ready(name, { timeout: 240_000 });
  const seconds = ((performance.now() - created) / 1000).toFixed(1);
  const peak = watch.stop();
  console.log(`${size} hosts on Node ${NODE_VERSION}: ready in ${seconds} s; peak MiB`, JSON.stringify(peak));

  expect(spec.initContainers[0].resources.limits.memory).toBe(`${DEFAULT_LIMIT_MIB}Mi`);
  expect(peak.sidecar).toBeGreaterThan(0);
  expect(peak.total).toBeLessThan(DEFAULT_LIMIT_MIB * Math.max(size / 1000, 1));
  expect(spec.containers[0].volumeMounts.filter(({ name }) => name.startsWith('podtls'))).toHaveLength(1);
  expect(await ns.list('Secret')).toEqual([]);

  const keys = await shell(name, `cd ${FILES}; md5sum */tls.key | cut -c1-32 | sort -u`);
  expect(keys).toHaveLength(size);
  const last = hosts.at(-1);
  const [chain, key, trust] = await Promise.all(
    [`${last}/tls.crt`, `${last}/tls.key`, 'ca.crt'].map((file) => ns.readFile(name, `${FILES}/${file}`)),
  );
  expect(verifyStrictly(chain, trust, '-verify_hostname', `${last}.ctlplane.example.com`)).toContain('OK');
  const leaf = new X509Certificate(chain);
  expect(leaf.checkPrivateKey(createPrivateKey(key))).toBe(true);
  expect(leaf.subject).toBe(`CN=${last}.ctlplane.example.com`);
  expect(leaf.subjectAltName).toBe(`DNS:${last}.ctlplane.example.com, IP Address:192.0.2.10`);
});
