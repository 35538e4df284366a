// Takes about 45 s, most of it waiting.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { busyboxImage, defer, eventually, PODTLS_NAMESPACE, pod, restartsOf, sharedCluster } from '../support/index.ts';

const ONCE = { 'podtls.io/mode': 'once' };
const PRINT = 'cat /var/run/podtls/tls.crt';

let cluster;
let ns;
let image;

beforeAll(async () => {
  cluster = await sharedCluster();
  ns = await cluster.namespace({ prefix: 'once' });
  image = await cluster.load(busyboxImage());
});

const eventOf = (name, reason) =>
  eventually(async () => {
    const events = await ns.list('Event', { fieldSelector: `involvedObject.name=${name},reason=${reason}` });
    expect(events).not.toEqual([]);
    return events[0];
  });

async function explain(name) {
  const argv = [process.execPath, 'dist/podtls.cjs', 'explain', name, '-n', ns.name, '-o', 'json'];
  return JSON.parse((await cluster.attempt(argv)).stdout);
}

test.concurrent('a Job that may not fail waits for its class, says so, and then completes', async () => {
  const annotations = { ...ONCE, 'podtls.io/class': ns.name };
  const { metadata, spec } = pod({
    image,
    annotations,
    command: ['sh', '-c', PRINT],
    spec: { restartPolicy: 'Never' },
  });
  const template = { metadata: { annotations: metadata.annotations }, spec };
  await ns.create({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'job' },
    spec: { backoffLimit: 0, template },
  });
  const name = await eventually(async () => (await ns.list('Pod', { labelSelector: 'job-name=job' }))[0].metadata.name);
  await eventOf(name, 'ClassNotFound');
  expect(await explain(name)).toMatchObject({ state: 'Waiting', problems: [{ reason: 'ClassNotFound' }] });

  await cluster.create({
    apiVersion: 'podtls.io/v1alpha1',
    kind: 'CredentialClass',
    metadata: { name: ns.name },
    spec: { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } }, source: { managedCA: {} } },
  });
  defer(async () => {
    await cluster.delete('CredentialClass', ns.name);
    await cluster.in(PODTLS_NAMESPACE).delete('Secret', `podtls-ca-${ns.name}`);
  });
  await eventually(async () => expect((await ns.get('Job', 'job')).status.succeeded).toBe(1));
  const done = await ns.get('Pod', name);
  expect(restartsOf(done)).toEqual([0, 0]);
  expect(new X509Certificate(await ns.logs(name)).checkIP(done.status.podIP)).toBeDefined();
});

test.concurrent('a running pod has no process and no request of ours, and is warned of its expiry', async () => {
  const resources = { limits: { cpu: '200m', memory: '64Mi' } };
  const annotations = { ...ONCE, 'podtls.io/lifetime': '30s' };
  const { spec, status } = await ns.startPod({ name: 'warned', image, annotations, container: { resources } });
  expect(status).toMatchObject({
    qosClass: 'Guaranteed',
    initContainerStatuses: [{ state: { terminated: { exitCode: 0 } } }],
  });
  expect(spec.initContainers[0].resources.requests).toEqual(resources.limits);

  const { validTo } = new X509Certificate(await ns.readFile('warned', '/var/run/podtls/tls.crt'));
  const expiresAt = new Date(validTo).toISOString().replace('.000', '');
  const warning = await eventOf('warned', 'CertificateExpiring');
  expect(warning.message).toContain(expiresAt);
  expect(Date.parse(warning.firstTimestamp)).toBeLessThanOrEqual(Date.parse(validTo));
  expect(await explain('warned')).toMatchObject({ state: 'AtRisk', mode: 'once', credentials: [{ expiresAt }] });
});

test.concurrent('with reload: evict the issuer evicts the pod', async () => {
  const annotations = { ...ONCE, 'podtls.io/lifetime': '30s', 'podtls.io/reload': 'evict' };
  await ns.createPod({ name: 'evicted', image, annotations });
  await eventOf('evicted', 'EvictedForRenewal');
  await eventually(async () => expect(await ns.exists('Pod', 'evicted')).toBe(false));
});
