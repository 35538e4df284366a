/** Takes an app of examples/ through renewals and a CA rotation, while a real client keeps making new connections. */
import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { ROTATE_ANNOTATION } from '../../shared/contract/names.ts';
import type { Manifest } from './api.ts';
import { applyObjects, exampleObjects } from './app-examples.ts';
import { sharedCluster } from './clusters.ts';
import { eventually } from './eventually.ts';
import { type Client, connectFrom, expectStrangerRefused, strangerNamespaceOf } from './example-clients.ts';
import { handshake } from './handshake.ts';
import { managedClass } from './managed-class.ts';
import { service } from './manifests.ts';
import { isReady, type Namespace, restartsOf } from './namespace.ts';
import { identityFromNewestRoot } from './next-root.ts';
import { standInFor } from './stand-in-images.ts';
import { healthOf } from './verdict.ts';

/** The limit for a test that calls `throughRotation`. */
export const ROTATION_TIMEOUT = 900_000;
export const PATIENTLY = { timeout: 420_000, interval: 2000 };
const RENEWALS = 3;
const NAME_LABEL = 'kubernetes.io/metadata.name';

export interface RunningExample {
  ns: Namespace;
  /** A class of its own, which has the namespace's name. */
  className: string;
  /** Its pods, all ready, in the order of their names. */
  pods: Manifest[];
}

export interface RotationClient extends Client {
  /** What the client dials, in turn. By default the IP of each pod. */
  hosts?: string[];
  /** Where OpenSSL sees which certificate each pod serves. */
  port: number;
  /** For `openssl s_client`, such as `['-starttls', 'postgres']`. */
  args?: string[];
  /** In place of OpenSSL, for a protocol that it does not speak. */
  handshake?: typeof handshake;
}

/**
 * The objects of examples/NAME, for a namespace and a class of the test's own. The class is open to a stranger's
 * namespace too, as `default` is, unless the pods name a class that the example keeps to the namespace NAME.
 */
export async function adaptExample(name: string, lifetime: string) {
  const managed = await managedClass(await sharedCluster(), name, lifetime);
  const { ns } = managed;
  const all = await exampleObjects(ns, name);
  const templates = all.flatMap(({ spec }) => spec?.template ?? []);
  const ownClass = all.find(({ kind }) => kind === 'CredentialClass');
  const isUsed = templates.every(({ metadata }) => metadata.annotations['podtls.io/class'] === ownClass?.metadata.name);
  const { namespaceSelector, subject } = (isUsed && ownClass?.spec) || {};
  const values = namespaceSelector?.matchLabels?.[NAME_LABEL] === name ? [ns.name] : [ns.name, strangerNamespaceOf(ns)];
  const selector = { matchLabels: null, matchExpressions: [{ key: NAME_LABEL, operator: 'In', values }] };
  await ns.cluster.patch('CredentialClass', managed.name, { spec: { namespaceSelector: selector, subject } });
  for (const { annotations } of templates.map(({ metadata }) => metadata)) {
    annotations['podtls.io/class'] = managed.name;
    annotations['podtls.io/proxy-clients'] &&= annotations['podtls.io/proxy-clients'].replace(/^\w+/, ns.name);
  }
  return { managed, objects: all.filter((object) => object !== ownClass) };
}

/**
 * Runs examples/NAME, whose pods have the label `app: NAME` and get the annotations of `annotate` too. A minute leaves an
 * app 20 s to take each new certificate.
 */
export async function startExample(
  name: string,
  lifetime = '60s',
  annotate?: (ns: Namespace) => object,
): Promise<RunningExample> {
  const { managed, objects } = await adaptExample(name, lifetime);
  const { ns, name: className } = managed;
  let replicas = 0;
  for (const { spec } of objects.filter((object) => object.spec?.template)) {
    spec.template.spec.terminationGracePeriodSeconds = 1;
    if (spec.template.metadata.labels?.app === name) {
      replicas += spec.replicas ?? 1;
      Object.assign(spec.template.metadata.annotations, annotate?.(ns));
    }
  }
  await applyObjects(ns, objects);
  const pods = await eventually(async () => {
    const ready = (await ns.list('Pod', { labelSelector: `app=${name}` })).filter(isReady);
    expect(ready).toHaveLength(replicas);
    return ready;
  }, PATIENTLY);
  return { ns, className, pods };
}

/**
 * Rotates the CA without force, and returns once each pod has served three renewed certificates and the old root's last
 * one has expired. No connection of the client may fail, a stranger's must, and no pod may restart or be evicted.
 */
export async function throughRotation(example: RunningExample, client: RotationClient): Promise<void> {
  const { ns, className, pods } = example;
  const { cluster } = ns;
  const hosts = client.hosts ?? pods.map(({ status }) => status.podIP);
  const connections = await startClient(ns, className, client, hosts);
  const caOf = async () => (await cluster.get('CredentialClass', className)).status.ca;
  const [oldRoot] = (await caOf()).roots;
  const oldTrust = await ns.trust(`class.${className}.crt`);
  await cluster.patch('CredentialClass', className, { metadata: { annotations: { [ROTATE_ANNOTATION]: 'once' } } });

  const { refusal } = client;
  if (refusal) await expectStrangerRefused(ns, className, { ...client, refusal }, hosts.slice(0, 1));

  const served = pods.map(() => new Map<string, X509Certificate>());
  async function lookAtServed(): Promise<void> {
    for (const [index, certificate] of (await servedBy(example, client, connections)).entries())
      served[index]?.set(certificate.serialNumber, certificate);
  }
  const isRotated = ({ stage, roots }: Manifest): boolean =>
    stage === 'Steady' && roots.some(({ id, role }: Manifest) => role === 'signing' && id !== oldRoot.id);

  await eventually(
    async () => {
      if ((await connections.read()).failed.length > 0) return;
      await lookAtServed();
      expect(await caOf()).toSatisfy(isRotated);
      for (const certificates of served) expect(certificates.size).toBeGreaterThan(RENEWALS);
    },
    { ...PATIENTLY, interval: 8000 },
  );

  // From here on, both ends of every connection are under the new root.
  const before = await connections.read();
  expect(before.failed).toEqual([]);
  await eventually(async () => (await connections.read()).total > before.total + hosts.length, PATIENTLY);
  expect((await connections.read()).failed).toEqual([]);
  const oldKey = new X509Certificate(oldTrust).publicKey;
  for (const certificates of served) expect([...certificates.values()].at(-1)?.verify(oldKey)).toBe(false);

  await expectNewRootTakenWithoutRenewal(example, client, connections, hosts);
  expect((await connections.read()).failed).toEqual([]);
  for (const pod of pods) {
    const now = await expectHealthy(ns, pod.metadata.name);
    const { uid, deletionTimestamp } = now.metadata;
    expect([uid, deletionTimestamp, restartsOf(now)]).toEqual([pod.metadata.uid, undefined, restartsOf(pod)]);
  }
  await ns.delete('Pod', 'client');
}

/**
 * The same for an app of one pod that never rereads its roots. The rotation must replace that pod once, and from then on
 * no connection of the client may fail, through three renewals and the change to the new root.
 */
export async function throughRotationByReplacement(example: RunningExample, client: RotationClient): Promise<void> {
  const { ns, className } = example;
  const { cluster } = ns;
  const [{ metadata, status }] = example.pods;
  const { refusal } = client;
  if (refusal) await expectStrangerRefused(ns, className, { ...client, refusal }, [status.podIP]);
  const oldKey = new X509Certificate(await ns.trust(`class.${className}.crt`)).publicKey;
  await cluster.patch('CredentialClass', className, { metadata: { annotations: { [ROTATE_ANNOTATION]: 'once' } } });
  const pod = await eventually(async () => {
    const [ready] = (await ns.list('Pod', { labelSelector: `app=${metadata.labels.app}` })).filter(isReady);
    expect(ready.metadata.uid).not.toBe(metadata.uid);
    return ready;
  }, PATIENTLY);

  const connections = await startClient(ns, className, client, [pod.status.podIP]);
  const serials = new Set<string>();
  await eventually(
    async () => {
      const [certificate] = await servedBy({ ...example, pods: [pod] }, client, connections);
      serials.add(certificate?.serialNumber ?? '');
      expect(serials.size).toBeGreaterThan(RENEWALS);
      expect(certificate?.verify(oldKey)).toBe(false);
      expect((await cluster.get('CredentialClass', className)).status.ca.stage).toBe('Steady');
    },
    { ...PATIENTLY, interval: 8000 },
  );
  const { total } = await connections.read();
  await eventually(async () => (await connections.read()).total > total + 1, PATIENTLY);
  expect((await connections.read()).failed).toEqual([]);
  const now = await expectHealthy(ns, pod.metadata.name);
  expect([now.metadata.uid, restartsOf(now)]).toEqual([pod.metadata.uid, restartsOf(pod)]);
  expect(await ns.list('Event', { fieldSelector: 'reason=EvictedForTrust' })).toHaveLength(1);
  await ns.delete('Pod', 'client');
}

/** Gives the pod once its condition `podtls.io/Healthy` is True. */
export function expectHealthy(ns: Namespace, name: string): Promise<Manifest> {
  return eventually(async () => {
    const pod = await ns.get('Pod', name);
    const healthy = healthOf(pod);
    expect(healthy, healthy?.message).toMatchObject({ status: 'True' });
    return pod;
  });
}

type Connections = Awaited<ReturnType<typeof startClient>>;

async function servedBy(
  { ns, className, pods }: RunningExample,
  { port, args, handshake: shake = handshake }: RotationClient,
  connections: Connections,
) {
  const ca = await ns.trust(`class.${className}.crt`);
  const certificates: X509Certificate[] = [];
  for (const { status } of pods) {
    const identity = await connections.identity();
    certificates.push(await shake(ns.cluster, { host: status.podIP, port, args, ca, identity }));
  }
  return certificates;
}

/** Short certificates hide an app that rereads its roots only along with a new key. So this root comes under long ones. */
async function expectNewRootTakenWithoutRenewal(
  example: RunningExample,
  client: RotationClient,
  connections: Connections,
  hosts: string[],
): Promise<void> {
  const { ns, className, pods } = example;
  const { cluster } = ns;
  const soon = { timeout: 120_000, interval: 2000 };
  await cluster.patch('CredentialClass', className, { spec: { lifetime: { default: '2h', max: '2h' } } });
  // A gained name renews at once.
  await ns.create(service('gained', client.port, { selector: { app: pods[0].metadata.labels.app } }));
  const serials = await eventually(async () => {
    const certificates = await servedBy(example, client, connections);
    for (const { validTo, subjectAltName } of certificates) {
      expect(Date.parse(validTo)).toBeGreaterThan(Date.now() + 3_600_000);
      expect(subjectAltName).toContain('DNS:gained.');
    }
    return certificates.map(({ serialNumber }) => serialNumber);
  }, soon);

  await cluster.patch('CredentialClass', className, { metadata: { annotations: { [ROTATE_ANNOTATION]: 'twice' } } });
  const caOf = async () => (await cluster.get('CredentialClass', className)).status.ca;
  await eventually(async () => expect(await caOf()).toMatchObject({ stage: 'Waiting' }), soon);
  const identity = await identityFromNewestRoot(cluster, className, await connections.identity());
  const ca = await ns.trust(`class.${className}.crt`);
  await eventually(async () => expect((await caOf()).behind ?? []).toEqual([]), soon);
  for (const host of hosts) await eventually(() => connectFrom(ns, 'client', client, { host, ca, identity }), soon);
  expect((await servedBy(example, client, connections)).map(({ serialNumber }) => serialNumber)).toEqual(serials);
}

/** Each attempt works on a copy of one generation, so that the key matches the certificate. */
async function startClient(ns: Namespace, className: string, { image, command }: Client, hosts: string[]) {
  const loop = `httpd -p 8080 -h /var/run/podtls; cd /tmp
    while sleep 2; do for HOST in ${hosts.join(' ')}; do
      export HOST; rm -f ca.crt tls*; (cd -P /var/run/podtls/..data && cp -p * /tmp) || continue
      if said=$(timeout 60 sh -ec "$1" 2>&1); then echo "ok $HOST"; else echo "failed $HOST $(date +%T)" $said; fi
    done; done`;
  const { status } = await ns.ready(
    (
      await ns.createPod({
        name: 'client',
        image: await ns.cluster.load(standInFor(image)),
        command: ['sh', '-c', loop, 'client', command.replaceAll('$', '$$$$')],
        annotations: { 'podtls.io/class': className, 'podtls.io/on-trust-change': 'watched' },
      })
    ).metadata.name,
    PATIENTLY,
  );
  const read = async () => {
    const lines: string[] = (await ns.logs('client')).split('\n').filter(Boolean);
    return { total: lines.length, failed: lines.filter((line) => !line.startsWith('ok ')) };
  };
  await eventually(async () => (await read()).total >= hosts.length, PATIENTLY);
  const identity = async () => (await ns.cluster.network.request(`http://${status.podIP}:8080/tls-combined.pem`)).text;
  return { read, identity };
}
