// Takes about 35 s. Each test puts a guide's annotations, as they are printed, on the real program.
import { expect, test } from 'vitest';
import { applyObjects, exampleObjects, readyPodOf } from '../support/app-examples.ts';
import { eventually, handshake, sharedCluster } from '../support/index.ts';
import { annotationsOf } from '../support/manual-steps.ts';

const SHORT_LIVED = { 'podtls.io/inject': 'true', 'podtls.io/lifetime': '30s' };

async function startWith(example, annotations, adapt = (_spec) => {}) {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'guide', podSecurity: 'baseline' });
  const objects = await exampleObjects(ns, example);
  const workload = objects.find(({ spec, metadata }) => spec?.template && metadata.name === example);
  workload.spec.template.metadata.annotations = annotations;
  adapt(workload.spec.template.spec);
  const others = objects.filter(({ kind }) => kind === 'ConfigMap');
  await applyObjects(ns, [...others, workload]);
  return { cluster, ns, ca: await ns.trust(), app: await readyPodOf(ns, example) };
}

async function expectRenewal({ cluster, ca, app }, port, args) {
  const served = async () => (await handshake(cluster, { host: app.ip, port, ca, args })).serialNumber;
  const first = await eventually(served);
  await eventually(async () => expect(await served()).not.toBe(first), { interval: 1000 });
}

test.concurrent('Reloading: nginx serves a renewed certificate after the signal', async () => {
  const annotations = { ...SHORT_LIVED, ...annotationsOf('guides/reload', 'signal:HUP') };
  await expectRenewal(await startWith('nginx', annotations), 8443, []);
});

test.concurrent('Reloading: Redis serves a renewed certificate after the command', async () => {
  const annotations = { ...SHORT_LIVED, ...annotationsOf('guides/reload', 'exec:redis-cli') };
  const world = await startWith('redis', annotations, (spec) => {
    const files = '--tls-cert-file /var/run/podtls/tls.crt --tls-key-file /var/run/podtls/tls.key';
    const server = `redis-server --port 0 --tls-port 6379 --tls-auth-clients no --unixsocket /sockets/redis ${files}`;
    spec.containers[0].command = server.split(' ');
    spec.containers[0].volumeMounts = [{ name: 'sockets', mountPath: '/sockets' }];
    spec.volumes = [{ name: 'sockets', emptyDir: {} }];
  });
  await expectRenewal(world, 6379, []);
});

test.concurrent('Proxy: the listed clients get through, and no other', async () => {
  const { cluster, ca, app } = await startWith('node-exporter', annotationsOf('guides/proxy', 'proxy-clients'));
  const [monitoring, ops] = await Promise.all(['monitoring', 'ops'].map((name) => cluster.namespace({ name })));
  await monitoring.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'prometheus' } });
  const identityOf = async (ns, name) => {
    await ns.startPod({ name, spec: { serviceAccountName: name } });
    return ns.readFile(name, '/var/run/podtls/tls-combined.pem');
  };
  const [prometheus, anyOfOps, unlisted] = await Promise.all([
    identityOf(monitoring, 'prometheus'),
    identityOf(ops, 'default'),
    identityOf(monitoring, 'default'),
  ]);
  const scrape = (identity) =>
    cluster.network.request(`https://${app.ip}:9100/metrics`, { ca, cert: identity, key: identity });

  for (const identity of [prometheus, anyOfOps])
    expect((await eventually(() => scrape(identity))).text).toContain('node_load1');
  await expect(scrape(unlisted)).rejects.toThrow(/hang up|ECONNRESET|EPIPE/);
});
