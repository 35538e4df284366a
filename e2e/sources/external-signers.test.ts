// Takes about 130 s.
import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { openssl, verifyStrictly } from '../../test/support/openssl.ts';
import { makeCa, signCsr, signForAnotherKey } from '../../test/support/pki.ts';
import {
  type Cluster,
  dedicatedCluster,
  eventually,
  type Manifest,
  type Namespace,
  outsideData,
  PODTLS_NAMESPACE,
} from '../support/index.ts';
import { classBecomes, example, issuerMay, putRoots, RIGHTS } from './support/class-setup.ts';
import { type Answer, type Script, type Seen, TestSigner } from './support/test-signer.ts';

const crds = outsideData('PODTLS_CRDS');
const CLASSES = crds ? ['csr', 'cert-manager'] : ['csr'];
const root = makeCa('Root');
const sub = makeCa('Sub', { parent: root });
const stranger = makeCa('Stranger');
const good = (csr: string, to = 3600): Answer => ({ certificate: signCsr(sub, csr, { to }) + sub.cert });

let cluster: Cluster;
let ns: Namespace;
let withoutCrd: string;
/** By the name of the example's class. */
const signers: Record<string, TestSigner> = {};
const signerOf = (className: string) => signers[className === 'csr' ? 'csr' : 'cert-manager'] as TestSigner;

async function ask(className: string, name: string, script: Script, annotations = {}): Promise<Seen[]> {
  const seen = signerOf(className).serve(`${ns.name}/${name}`, script);
  await ns.createPod({ name, annotations: { 'podtls.io/class': className, ...annotations } });
  return seen;
}

/** Waits for the pod, has OpenSSL judge its files, and gives its public key. */
async function judge(name: string): Promise<string> {
  const { status } = await ns.ready(name, { timeout: 180_000 });
  const combined = await ns.readFile(name, '/var/run/podtls/tls-combined.pem');
  const trust = await ns.readFile(name, '/var/run/podtls/ca.crt');
  expect(trust).toBe(root.cert);
  expect(verifyStrictly(combined, trust, '-verify_ip', status.podIP, '-purpose', 'sslserver')).toContain('OK');
  const key = openssl(['pkey', '-pubout', '-in', 'combined'], { combined });
  expect(new X509Certificate(combined).publicKey.export({ type: 'spki', format: 'pem' })).toBe(key);
  return key;
}

const keyOf = ({ csr }: Seen) => openssl(['req', '-pubkey', '-noout', '-in', 'csr'], { csr });

async function issuerEvents(name: string): Promise<string[]> {
  const events = (await ns.events(name)).filter(({ source }) => source?.component === 'podtls-issuer');
  return events.map(({ reason, message }) => `${reason}: ${message}`);
}

async function allDeleted(className: string, seen: Seen[]): Promise<void> {
  const names = seen.map(({ request }) => request.metadata.name);
  await eventually(
    async () => !(await signerOf(className).requests()).some((each) => names.includes(each.metadata.name)),
  );
}

beforeAll(async () => {
  const values = { signers: { kubernetesCSR: ['example.com/pods'], certManager: true } };
  cluster = await dedicatedCluster({ values });
  await putRoots(cluster, 'signer-roots', root.cert);
  await cluster.apply(example('kubernetes-csr'));
  await cluster.apply(example('cert-manager'));
  ns = await cluster.namespace();
  signers.csr = new TestSigner(cluster, 'CertificateSigningRequest');
  await classBecomes(cluster, 'csr', 'Ready');
  withoutCrd = await classBecomes(cluster, 'cert-manager', 'SourceUnavailable');
  if (!crds) return;

  await cluster.kubectl('apply', '--server-side', '-f', join(crds, 'certificaterequests.yaml'));
  await classBecomes(cluster, 'cert-manager', 'Ready');
  await eventually(() => cluster.list('CertificateRequest'));
  signers['cert-manager'] = new TestSigner(cluster, 'CertificateRequest');
  const { spec, ...rest } = example('cert-manager');
  const { additionalTrust } = example('kubernetes-csr').spec;
  await cluster.apply({ ...rest, metadata: { name: 'no-ca' }, spec: { ...spec, additionalTrust } });
});

test("without cert-manager's CRD, only its class waits, and says why", () => {
  expect(withoutCrd).toMatch(/check that cert-manager is installed/);
});

test('the issuer may approve only for the listed signer, and ask cert-manager only at home', async () => {
  const rights = [
    RIGHTS.approve('example.com/pods'),
    RIGHTS.askCertManager(PODTLS_NAMESPACE),
    RIGHTS.approve('example.com/other'),
    RIGHTS.approve('kubernetes.io/kube-apiserver-client'),
    RIGHTS.askCertManager(ns.name),
  ];
  const allowed = await Promise.all(rights.map((right) => issuerMay(cluster, right)));
  expect(allowed).toEqual([true, true, false, false, false]);
});

test('an unlisted signer and a kubernetes.io signer are refused', async () => {
  const { spec, ...rest } = example('kubernetes-csr');
  const put = (signerName: string) =>
    cluster.apply({
      ...rest,
      metadata: { name: 'other' },
      spec: { ...spec, source: { kubernetesCSR: { signerName } } },
    });
  await put('example.com/other');
  expect(await classBecomes(cluster, 'other', 'SourceDisabled')).toContain('signers.kubernetesCSR');
  const refusal = await put('kubernetes.io/kubelet-serving').then(
    () => classBecomes(cluster, 'other', 'InvalidSpec'),
    String,
  );
  expect(refusal).toMatch(/kubernetes.io\/\* signers/);
  const setting = 'signers.kubernetesCSR={kubernetes.io/kubelet-serving}';
  await expect(
    cluster.helm('template', 'podtls', 'charts/podtls', '-n', PODTLS_NAMESPACE, '--set', setting),
  ).rejects.toThrow(/are refused/);
});

test.skipIf(!crds)('the first pod of a class whose CA comes with the answer starts with no warning', async () => {
  const seen = await ask('cert-manager', 'first', (csr) => ({ ...good(csr), ca: root.cert }));
  await judge('first');
  expect(await issuerEvents('first')).toEqual([]);
  // One answer teaches the root, and one is used. A replica that lags may cost one more.
  expect(seen.length).toBeLessThanOrEqual(4);
  expect(await ns.trust('class.cert-manager.crt')).toBe(root.cert);
  expect(seen[0]?.request.spec).toMatchObject({
    issuerRef: { name: 'corp', kind: 'Issuer', group: 'cert-manager.io' },
    usages: ['digital signature', 'client auth', 'server auth'],
    duration: '86400s',
  });
  // cert-manager's webhook refuses a request whose usages differ from those in its CSR.
  const text = openssl(['req', '-text', '-noout', '-in', 'csr'], { csr: (seen[0] as Seen).csr });
  expect(text).toMatch(/ Digital Signature\n.* TLS Web Client Authentication, TLS Web Server Authentication\n/s);
});

describe('after every issuer was killed with requests open', () => {
  const interrupted: Record<string, Seen[]> = {};

  beforeAll(async () => {
    let crashed = false;
    for (const name of CLASSES)
      interrupted[name] = await ask(name, `crash-${name}`, (csr) => (crashed ? good(csr) : {}));
    await eventually(() => Object.values(interrupted).every((seen) => seen.length > 0));
    const issuers = async () => {
      const pods = await cluster.in(PODTLS_NAMESPACE).list('Pod');
      return pods
        .filter(({ metadata }) => metadata.name.startsWith('podtls-issuer'))
        .map(({ status }) => status.containerStatuses[0]);
    };
    for (const { containerID } of await issuers())
      await cluster.exec(['ctr', '-n', 'k8s.io', 'task', 'kill', '-s', 'KILL', containerID.split('//')[1]]);
    await eventually(async () => (await issuers()).every((each: Manifest) => each.restartCount > 0 && each.ready));
    crashed = true;
  });

  describe.concurrent.each(CLASSES)('class %s', (name) => {
    test('a leftover request neither blocks nor answers a new one, and is deleted', async () => {
      const seen = interrupted[name] as Seen[];
      const leftover = seen[0] as Seen;
      await signerOf(name).answer(leftover.request, good(leftover.csr));
      expect(await judge(`crash-${name}`)).not.toBe(keyOf(leftover));
      await allDeleted(name, seen);
    });

    test('a wrong key, name or chain is dropped, and a failure is an Event, with backoff', async () => {
      const answers: Script[] = [
        (csr) => ({ certificate: signForAnotherKey(root, csr) }),
        (csr) => ({ certificate: signCsr(root, csr, { extensions: { subjectAltName: 'DNS:bank.example' } }) }),
        (csr) => ({ certificate: signCsr(stranger, csr) }),
        () => ({ verdict: 'Failed' }),
        () => ({ verdict: 'Failed' }),
      ];
      const pod = `wrong-${name}`;
      const seen = await ask(name, pod, (csr, number) => answers[number - 1]?.(csr, number) ?? good(csr));
      expect(await judge(pod)).toBe(keyOf(seen.at(-1) as Seen));
      expect((await issuerEvents(pod)).toSorted()).toEqual([
        expect.stringMatching(/^SignerAnswerInvalid.*for another key/),
        expect.stringMatching(/^SignerAnswerInvalid.*CN=Stranger/),
        expect.stringMatching(/^SignerAnswerInvalid.*bank.example/),
        expect.stringMatching(/^SignerFailed.*Failed by the test/),
      ]);
      expect(new Set(seen.map(keyOf)).size).toBe(seen.length);
      // The five pauses add up to 3.9 s at the least, and the API server's times are whole seconds.
      expect((seen[5] as Seen).at - (seen[0] as Seen).at).toBeGreaterThanOrEqual(3000);
      await allDeleted(name, seen);
    });
  });

  test.concurrent('a signer that stays silent is given up on, and asked again', async () => {
    const seen = await ask('csr', 'ignored', (csr, number) => (number === 1 ? {} : good(csr)));
    await judge('ignored');
    expect(await issuerEvents('ignored')).toEqual([expect.stringMatching(/^SignerTimeout.*its controller runs/)]);
    await allDeleted('csr', seen);
  });

  test.concurrent('each renewal is a fresh request, and the time that the signer gave sets the pace', async () => {
    const annotations = { 'podtls.io/lifetime': '1m', 'podtls.io/key-type': 'rsa-2048' };
    const seen = await ask('csr', 'renews', (csr, number) => good(csr, number === 1 ? 20 : 3600), annotations);
    await eventually(async () => seen.length > 1 && (await judge('renews')) === keyOf(seen[1] as Seen));
    expect(new Set(seen.map(keyOf)).size).toBe(2);
    expect(seen[0]?.request.spec).toMatchObject({
      expirationSeconds: 600,
      usages: ['digital signature', 'key encipherment', 'client auth', 'server auth'],
    });
    await allDeleted('csr', seen);
  });

  test.skipIf(!crds).concurrent('Pending is waited for, Denied is an Event, and no CA need be returned', async () => {
    const verdicts: Answer[] = [{ verdict: 'Denied' }, { verdict: 'Pending' }];
    const seen = await ask('no-ca', 'patient', (csr, number) => verdicts[number - 1] ?? good(csr));
    await eventually(() => seen.length > 1);
    const pending = seen[1] as Seen;
    // An issuer that took Pending for a failure would have asked again by then.
    await eventually(() => Date.now() > pending.at + 5000);
    await signerOf('no-ca').answer(pending.request, good(pending.csr));
    expect(await judge('patient')).toBe(keyOf(pending));
    expect(await issuerEvents('patient')).toEqual([expect.stringMatching(/^SignerDenied.*Denied by the test/)]);
  });
});
