// Takes about 275 s.
import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { makeCa, secretData } from '../../test/support/pki.ts';
import { cutIssuerOff, killContainer, podsOf, scale } from '../support/disrupt.ts';
import {
  busyboxImage,
  type Cluster,
  dedicatedCluster,
  eventually,
  handshake,
  installPodtls,
  isReady,
  type Namespace,
  PODTLS_NAMESPACE,
  pod,
  restartsOf,
  uninstallPodtls,
  upgradePodtls,
} from '../support/index.ts';
import { followManual } from '../support/manual-steps.ts';
import { startWitnesses, type Witness } from '../support/witness.ts';

const HEAL_MS = 45_000;
const BACKDATE_MS = 60_000;
const CA_SECRET = 'podtls-ca-default';
// A new serving root waits one leaf lifetime before it signs.
const values = { servingCA: { leafLifetime: '40s' } };

let cluster: Cluster;
let ns: Namespace;
let witnesses: Witness[];
let image: string;
let before: Awaited<ReturnType<typeof lastingState>>;

const own = () => cluster.in(PODTLS_NAMESPACE);
const reports = () => Promise.all(witnesses.map((witness) => witness.report()));
const readyCondition = (object) => object.status.conditions.find(({ type }) => type === 'Ready');
const classCondition = async () => readyCondition(await cluster.get('CredentialClass', 'default'));
const caBundle = async () =>
  (await cluster.get('MutatingWebhookConfiguration', 'podtls')).webhooks[0].clientConfig.caBundle;

/** What no fault may change. */
async function lastingState() {
  const pods = await Promise.all(witnesses.map(({ name }) => ns.get('Pod', name)));
  return {
    pods: pods.map((each) => ({
      ready: readyCondition(each),
      restarts: restartsOf(each),
    })),
    files: (await reports()).map(({ badFiles, ca }) => ({ badFiles, ca })),
    stored: JSON.parse(atob((await own().get('Secret', CA_SECRET)).data['ca.json'])).generations.map(
      ({ certificate }) => certificate,
    ),
    published: await ns.trust(),
  };
}

/** Call it as a fault ends: each pod must get a certificate issued from now on, and use it. */
async function renewalHeals() {
  const ended = Date.now();
  await eventually(
    async () => {
      for (const { cert, lastHandshakeAt } of await reports()) {
        const issuedAt = Date.parse(new X509Certificate(cert).validFrom) + BACKDATE_MS;
        expect(issuedAt).toBeGreaterThan(ended - 1000);
        expect(lastHandshakeAt).toBeGreaterThan(Math.max(issuedAt, ended));
      }
    },
    { timeout: HEAL_MS },
  );
  console.log(`renewed ${((Date.now() - ended) / 1000).toFixed(1)} s after the fault`);
}

function certificatesExpire() {
  return eventually(async () =>
    (await reports()).every(({ cert }) => Date.parse(new X509Certificate(cert).validTo) < Date.now() - 1000),
  );
}

async function admit() {
  const { spec } = await ns.create(pod({ name: 'dry-run', image }), { dryRun: 'All' });
  expect(spec.initContainers[0].name).toBe('podtls');
}

function issuersReady() {
  return eventually(async () => (await podsOf(cluster, 'issuer')).filter(isReady).length === 2);
}

beforeAll(async () => {
  cluster = await dedicatedCluster({ quickSync: true, values });
  ns = await cluster.namespace();
  image = await cluster.load(busyboxImage());
  await eventually(admit);
  const annotations = { 'podtls.io/lifetime': '10s' };
  witnesses = await startWitnesses(ns, [
    { name: 'ordinary', annotations },
    { name: 'no-cluster-dns', annotations, spec: { dnsPolicy: 'Default' } },
  ]);
  before = await lastingState();
  expect(before.files).toEqual(witnesses.map(() => ({ badFiles: [], ca: before.published })));
});

afterEach(async () => expect(await lastingState()).toEqual(before));

describe('while pods are admitted without pause, and the serving CA rotates', () => {
  const admissions = { passed: 0, failed: [] as string[] };
  const stop = new AbortController();
  let admitting: Promise<void>;
  let rotating: Promise<string[]>;

  const servingRoots = async () =>
    JSON.parse(atob((await own().get('Secret', 'podtls-serving-ca')).data['ca.json'])).generations;

  async function admitWithoutPause() {
    while (!stop.signal.aborted) {
      await admit().then(
        () => admissions.passed++,
        (error) => admissions.failed.push(`${new Date().toISOString()} ${error}`),
      );
      await sleep(200);
    }
  }

  /** Gives the new root once the webhook's Secret holds a certificate from it. */
  async function rotateServingCa(request: string) {
    const count = (await servingRoots()).length;
    await own().patch('Secret', 'podtls-serving-ca', { metadata: { annotations: { 'podtls.io/rotate': request } } });
    return eventually(
      async () => {
        const { certificate } = (await servingRoots())[count];
        const leaf = new X509Certificate(atob((await own().get('Secret', 'podtls-webhook-tls')).data['tls.crt']));
        expect(leaf.issuer).toBe(new X509Certificate(certificate).subject);
        return certificate;
      },
      { timeout: 140_000, interval: 1000 },
    );
  }

  beforeAll(() => {
    admitting = admitWithoutPause();
    rotating = rotateServingCa('first').then(async (root) => [root, await rotateServingCa('second')]);
    // The last test of this group reports a failure.
    rotating.catch(() => {});
    return () => stop.abort();
  });

  test('each issuer in turn is frozen: no certificate runs out, and a new name arrives within seconds', async () => {
    const labels = { app: 'long-lived' };
    await ns.startPod({ name: 'long-lived', image, labels });
    const failures = async () => (await reports()).map((report) => report.failures);
    const failuresBefore = await failures();
    // Once the first has thawed, every pod's poll is with the second.
    for (const [index, replica] of (await podsOf(cluster, 'issuer')).entries()) {
      await issuersReady();
      await killContainer(cluster, replica, 'SIGSTOP');
      try {
        const [name, frozenAt] = [`late-${index}`, Date.now()];
        const spec = { selector: labels, ports: [{ port: 443 }] };
        await ns.create({ apiVersion: 'v1', kind: 'Service', metadata: { name }, spec });
        const names = async () =>
          new X509Certificate(await ns.exec('long-lived', ['cat', '/var/run/podtls/tls.crt'])).subjectAltName;
        await eventually(async () => expect(await names()).toContain(`DNS:${name}.`), {
          timeout: 30_000,
          interval: 1000,
        });
        console.log(`a new name arrived ${((Date.now() - frozenAt) / 1000).toFixed(1)} s after the freeze`);
        // Longer than the witnesses' certificates live.
        await sleep(frozenAt + 11_000 - Date.now());
      } finally {
        await killContainer(cluster, replica, 'SIGCONT');
      }
    }
    expect(await failures()).toEqual(failuresBefore);
    await ns.delete('Pod', 'long-lived');
    await issuersReady();
  });

  test('one issuer is killed', async () => {
    const [victim] = await podsOf(cluster, 'issuer');
    await killContainer(cluster, victim);
    await renewalHeals();
    await eventually(async () => {
      const { status } = await own().get('Pod', victim.metadata.name);
      expect(status.containerStatuses[0]).toMatchObject({ restartCount: 1, ready: true });
    });
  });

  test('the network to the issuer is cut for longer than a lifetime', async () => {
    const reconnect = await cutIssuerOff(cluster);
    await certificatesExpire().finally(reconnect);
    await renewalHeals();
  });

  test('the CA Secret is corrupted: it is reported, never replaced, and signs on from memory', async () => {
    const { data } = await own().get('Secret', CA_SECRET);
    const damaged = { 'ca.json': data['ca.json'].slice(0, 400) };
    await own().patch('Secret', CA_SECRET, { data: damaged });
    await eventually(async () => expect(await classCondition()).toMatchObject({ reason: 'CAUnreadable' }));
    await renewalHeals();
    expect((await own().get('Secret', CA_SECRET)).data).toEqual(damaged);

    await own().patch('Secret', CA_SECRET, { data });
    await eventually(async () => expect(await classCondition()).toMatchObject({ status: 'True' }));
  });

  test('the CA Secret and podtls-trust are deleted: both come back as they were', async () => {
    await own().delete('Secret', CA_SECRET);
    await ns.delete('ConfigMap', 'podtls-trust');
    await renewalHeals();
  });

  test('helm upgrade replaces every podtls pod', async () => {
    const names = async () => (await own().list('Pod')).map(({ metadata }) => metadata.name);
    const old = await names();
    await upgradePodtls(cluster, { values: { ...values, logLevel: 'debug' } });
    expect((await names()).filter((name) => old.includes(name))).toEqual([]);
    await renewalHeals();
  });

  test('after two rotations every replica serves from the last root, and no admission has failed', async () => {
    const [, ca] = await rotating;
    for (const [component, port] of [
      ['webhook', 9443],
      ['issuer', 9404],
    ] as const) {
      for (const { status } of await podsOf(cluster, component)) {
        const verify = `podtls-${component}.${PODTLS_NAMESPACE}.svc`;
        await eventually(() => handshake(cluster, { host: status.podIP, port, ca, verify }), { interval: 1000 });
        expect(status.containerStatuses[0].restartCount).toBe(0);
      }
    }
    await renewalHeals();
    stop.abort();
    await admitting;
    console.log(`${admissions.passed} admissions`);
    expect(admissions.failed).toEqual([]);
    expect(admissions.passed).toBeGreaterThan(50);
  });
});

test('caBundle is wiped', async () => {
  const bundle = await caBundle();
  const wipe = [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }];
  await cluster.patch('MutatingWebhookConfiguration', 'podtls', wipe);
  await eventually(async () => expect(await caBundle()).toBe(bundle), { timeout: HEAL_MS });
  await eventually(admit, { timeout: HEAL_MS });
});

test('the API server restarts, and the watches resume', async () => {
  await cluster.restartApiServer();
  await renewalHeals();
  await cluster.namespace({ prefix: 'later' });
  await eventually(admit, { timeout: HEAL_MS });
});

test('every podtls pod is killed, for longer than a lifetime', async () => {
  const pods = await own().list('Pod');
  await Promise.all([scale(cluster, 'issuer', 0), scale(cluster, 'webhook', 0)]);
  // The preStop pause keeps them running, unless the machine is slow enough for them to have ended by themselves.
  await Promise.allSettled(pods.map((each) => killContainer(cluster, each)));
  await eventually(async () => (await own().list('Pod')).length === 0);

  await expect(ns.createPod({ name: 'annotated' })).rejects.toThrow('failed calling webhook "inject.podtls.io"');
  await ns.startPod({ name: 'plain', inject: false });
  const dryRun = (inject) => ns.create(pod({ image, annotations: { 'podtls.io/inject': inject } }), { dryRun: 'All' });
  for (const optOut of ['false', ' False,\n']) expect((await dryRun(optOut)).spec.initContainers).toBeUndefined();
  await expect(dryRun('falsely')).rejects.toThrow('failed calling webhook');
  await certificatesExpire();

  await Promise.all([scale(cluster, 'issuer', 2), scale(cluster, 'webhook', 2)]);
  await issuersReady();
  await renewalHeals();
  await eventually(admit, { timeout: HEAL_MS });
});

test('podtls is uninstalled and installed again', async () => {
  const bundle = await caBundle();
  const address = async () => (await own().get('Service', 'podtls-issuer')).spec.clusterIP;
  const addressBefore = await address();
  await uninstallPodtls(cluster);
  await certificatesExpire();
  expect(await lastingState()).toEqual(before);

  await installPodtls(cluster, { values });
  await renewalHeals();
  expect([await caBundle(), await address()]).toEqual([bundle, addressBefore]);
  await eventually(admit, { timeout: HEAL_MS });
});

describe('the steps of the manual, as written', () => {
  test('back up, and restore over a damaged Secret', async () => {
    await followManual(cluster, 'guides/operations', 'Back up');
    await own().patch('Secret', CA_SECRET, { stringData: { 'ca.json': 'damaged' } });
    await eventually(async () => expect(await classCondition()).toMatchObject({ reason: 'CAUnreadable' }));
    await followManual(cluster, 'guides/operations', 'Restore');
    await eventually(async () => expect(await classCondition()).toMatchObject({ status: 'True' }));
  });

  test('lose the namespace, restore, and install', async () => {
    // Neither this class's Secret nor its ConfigMap comes back, and the class gets a new UID.
    const [ca, extra] = [makeCa('Imported'), makeCa('Extra')];
    const imported = {
      apiVersion: 'podtls.io/v1alpha1',
      kind: 'CredentialClass',
      metadata: { name: 'imported' },
      spec: {
        namespaceSelector: {},
        additionalTrust: [{ configMapName: 'extra' }],
        source: { importedCA: { secretName: 'corp' } },
      },
    };
    const importedBundle = async () => (await ns.get('ConfigMap', 'podtls-trust')).data['class.imported.crt'];
    await own().create({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'corp' }, data: secretData(ca) });
    await own().create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'extra' },
      data: { 'ca.crt': extra.cert },
    });
    await cluster.create(imported);
    await eventually(async () => expect(await importedBundle()).toBe(ca.cert + extra.cert));
    await cluster.delete('CredentialClass', 'imported');
    await eventually(async () => expect(await importedBundle()).toBeUndefined());
    await followManual(cluster, 'guides/operations', 'Back up');

    const bundle = await caBundle();
    await uninstallPodtls(cluster);
    await cluster.kubectl('delete', 'namespace', PODTLS_NAMESPACE);

    await followManual(cluster, 'guides/operations', 'Restore');
    await installPodtls(cluster, { values });
    await renewalHeals();
    expect(await caBundle()).toBe(bundle);
    await eventually(admit, { timeout: HEAL_MS });
    await cluster.create(imported);
    await eventually(async () => expect(await importedBundle()).toBe(ca.cert + extra.cert));
    await cluster.delete('CredentialClass', 'imported');
  });

  test('compromised roots are dropped, of a class and of the serving CA', async () => {
    const oldServingRoots = atob(await caBundle());
    await followManual(cluster, 'guides/ca-rotation', 'A class');
    await followManual(cluster, 'guides/ca-rotation', 'The serving CA');
    await renewalHeals();
    await eventually(admit, { timeout: HEAL_MS });

    const servingRoots = atob(await caBundle());
    expect(servingRoots.match(/BEGIN/g)).toHaveLength(1);
    expect(oldServingRoots).not.toContain(servingRoots);
    const { stored } = await lastingState();
    expect(stored).toHaveLength(1);
    expect(stored).not.toEqual(before.stored);
    expect(await classCondition()).toMatchObject({ status: 'True' });
    before = { ...before, stored, published: stored[0], files: witnesses.map(() => ({ badFiles: [], ca: stored[0] })) };
  });
});
