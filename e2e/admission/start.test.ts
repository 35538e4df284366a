// Takes about 35 s.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { readyPodOf } from '../support/app-examples.ts';
import { applyExample } from '../support/apply-example.ts';
import {
  busyboxImage,
  container,
  eventually,
  handshake,
  nodeImage,
  pod,
  restartsOf,
  sharedCluster,
} from '../support/index.ts';

const HELLO_PORT = 8443;
const FILES = '/var/run/podtls';
const RESTRICTED = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } };
let cluster;
let ns;
let image;

beforeAll(async () => {
  cluster = await sharedCluster();
  ns = await cluster.namespace({ prefix: 'start' });
  image = await cluster.load(busyboxImage());
});

const as = (runAsUser, fields = {}) => {
  const plain = container({ image, ...fields });
  return { ...plain, securityContext: { ...plain.securityContext, runAsUser } };
};
const keyOf = async (where, name, options?) =>
  (
    await where.exec(
      name,
      ['sh', '-c', `grep -q PRIVATE ${FILES}/tls.key && stat -Lc '%a %u %g' ${FILES}/tls.key`],
      options,
    )
  ).trim();

test.concurrent('an app that reads its files once verifies by IPv4, IPv6 and Service name, and never restarts', async () => {
  await applyExample(ns, 'quickstart/hello.yaml', await cluster.load(nodeImage()));
  const { name } = await readyPodOf(ns, 'hello');
  const ips = await ns.podIPs(name);
  expect(ips).toEqual([expect.stringContaining('.'), expect.stringContaining(':')]);
  const ca = await ns.trust();
  const { spec } = await ns.get('Service', 'hello');
  for (const host of [...ips, `hello.${ns.name}.svc`, `hello.${ns.name}.svc.cluster.local`, spec.clusterIP]) {
    const served = await eventually(() => handshake(cluster, { host, port: HELLO_PORT, ca }));
    expect(served.subject).toBe(`CN=${ns.name}/default`);
  }
  await expect(handshake(cluster, { host: ips[0], verify: '192.0.2.1', port: HELLO_PORT, ca })).rejects.toThrow(
    /mismatch/,
  );
  expect(restartsOf(await ns.get('Pod', name))).toEqual([0, 0]);
  expect(await ns.readFile(name, `${FILES}/ca.crt`)).toBe(ca);
});

test.concurrent('an init container has the files, which are in memory, with no API token', async () => {
  const initContainers = [container({ name: 'setup', image, command: ['cat', `${FILES}/tls.crt`] })];
  await ns.startPod({
    name: 'init',
    annotations: { 'podtls.io/key-type': 'rsa-2048' },
    spec: { initContainers, automountServiceAccountToken: false },
  });
  const certificate = new X509Certificate(await ns.logs('init', 'setup'));
  expect(certificate.publicKey.asymmetricKeyDetails.modulusLength).toBe(2048);
  for (const ip of await ns.podIPs('init')) expect(certificate.checkIP(ip)).toBeDefined();

  const mounts = await ns.readFile('init', '/proc/mounts');
  expect(mounts.split('\n').filter((line) => /run\/(podtls|secrets)/.test(line))).toEqual([
    expect.stringMatching(/^tmpfs \S*run\/podtls tmpfs rw,/),
  ]);
  expect(await keyOf(ns, 'init')).toMatch(/^400 1000 /);
});

test.concurrent('an arbitrary UID with an fsGroup, as on OpenShift, reads the key', async () => {
  const securityContext = { ...RESTRICTED, runAsUser: 1000770000, fsGroup: 1000770000 };
  await ns.startPod({
    name: 'arbitrary',
    spec: { securityContext, containers: [as(undefined), as(1000770001, { name: 'other' })] },
  });
  expect(await keyOf(ns, 'arbitrary', { container: 'other' })).toBe('440 1000770000 1000770000');
});

test.concurrent('a mesh proxy starts first, and other users follow our links from a folder that is not sticky', async () => {
  const initContainers = [as(1337, { name: 'istio-proxy', restartPolicy: 'Always' })];
  const started = await ns.startPod({
    name: 'mesh',
    spec: { securityContext: RESTRICTED, initContainers, containers: [as(1000)] },
  });
  expect(started.spec.initContainers.map(({ name }) => name)).toEqual(['istio-proxy', 'podtls']);
  expect(await keyOf(ns, 'mesh')).toMatch(/^444 65532 /);
  expect(await keyOf(ns, 'mesh', { container: 'istio-proxy' })).toMatch(/^444 /);
  // Under fs.protected_symlinks, only the sidecar's user could follow a link in the volume's own root.
  expect(
    await ns.exec('mesh', ['find', `${FILES}/`, '-maxdepth', '1', '-type', 'l'], { container: 'istio-proxy' }),
  ).toBe(`${FILES}/..data\n`);
  const modeIn = async (name) => (await ns.exec('mesh', ['stat', '-c', '%a', FILES], { container: name })).trim();
  expect([await modeIn('istio-proxy'), await modeIn('app')]).toEqual(['1777', '555']);
});

test.concurrent("the files appear inside a ConfigMap's mount, at a user's own mount, and without subPath", async () => {
  const volumeMounts = [
    { name: 'settings', mountPath: '/etc/app', readOnly: true },
    { name: 'podtls', mountPath: '/mine', readOnly: true },
  ];
  const { spec } = await ns.startPod({
    name: 'mounts',
    annotations: { 'podtls.io/mount-path': '/etc/app/tls', 'podtls.io/layout': 'files' },
    container: { volumeMounts },
    spec: { volumes: [{ name: 'settings', configMap: { name: 'kube-root-ca.crt' } }] },
  });
  expect(JSON.stringify(spec)).not.toContain('subPath');
  for (const folder of ['/etc/app/tls', '/mine'])
    expect(await ns.readFile('mounts', `${folder}/ca.crt`)).toBe(await ns.trust());
});

test('a pod that runs as root gets a sidecar that does not', async () => {
  const baseline = await cluster.namespace({ podSecurity: 'baseline' });
  const started = await baseline.startPod({ spec: { securityContext: { runAsUser: 0 } } });
  expect(await keyOf(baseline, 'app')).toMatch(/^444 65532 /);
  expect(started.spec.securityContext).toEqual({ runAsUser: 0 });
});

test.concurrent('kubectl describe shows a refusal and its fix, and the app starts once it is fixed', async () => {
  const name = `${ns.name}-late`;
  await ns.createPod({ name: 'refused', annotations: { 'podtls.io/class': name } });
  await eventually(
    async () => {
      const described = await ns.kubectl('describe', 'pod', 'refused');
      expect(described).toMatch(/Warning +ClassNotFound .*podtls-issuer .*does not exist: create it/);
      expect(described).toMatch(/Warning +Unhealthy .*credential "default" is not ready: ClassNotFound/);
    },
    { interval: 2000 },
  );
  expect((await ns.get('Pod', 'refused')).status.containerStatuses[0].state).toHaveProperty('waiting');

  const spec = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
    source: { managedCA: {} },
  };
  await cluster.create({ apiVersion: 'podtls.io/v1alpha1', kind: 'CredentialClass', metadata: { name }, spec });
  expect(restartsOf(await ns.ready('refused'))).toEqual([0, 0]);
  await cluster.delete('CredentialClass', name);
});

test.concurrent('a proxy in the environment of every container is ignored', async () => {
  const admitted = await ns.create(pod({ name: 'proxied', image }), { dryRun: 'All' });
  const proxy = { HTTPS_PROXY: 'http://127.0.0.1:1', HTTP_PROXY: 'http://127.0.0.1:1', NODE_USE_ENV_PROXY: '1' };
  admitted.spec.initContainers[0].env.push(...Object.entries(proxy).map(([name, value]) => ({ name, value })));
  await ns.create({ ...pod({ name: 'proxied', image }), spec: admitted.spec });
  const { spec } = await ns.ready('proxied');
  expect(spec.initContainers[0].env).toContainEqual({ name: 'NODE_USE_ENV_PROXY', value: '1' });
});

test.concurrent('a container that is left out cannot read the key or the environment through shared processes', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ podSecurity: 'baseline' });
  const image = await cluster.load(busyboxImage());
  const app = container({ image, command: ['sleep', '3601'], env: [{ name: 'SAMPLE', value: 'secret' }] });
  const shipper = container({ image, name: 'shipper' });
  const annotations = { 'podtls.io/app': 'nginx', 'podtls.io/containers': 'app', 'podtls.io/verify-port': 'none' };
  const start = (name, spec) => ns.startPod({ name, annotations, spec: { containers: [app, shipper], ...spec } });
  const look = 'cat /proc/[0-9]*/root/var/run/podtls/tls.key /proc/[0-9]*/environ 2>/dev/null; ps';
  const seenIn = (name) => ns.exec(name, ['sh', '-c', look], { container: 'shipper' });

  await expect(start('refused')).rejects.toThrow(/container shipper, .* shareProcessNamespace: true/);
  const apart = { ...shipper, securityContext: { ...shipper.securityContext, runAsUser: 2000 } };
  await Promise.all([start('stated', { shareProcessNamespace: true }), start('apart', { containers: [app, apart] })]);
  expect(await seenIn('stated')).toMatch(/PRIVATE KEY.*SAMPLE=secret/s);
  const seen = await seenIn('apart');
  expect(seen).toContain('sleep 3601');
  expect(seen).not.toMatch(/PRIVATE KEY|SAMPLE=secret/);
});
