// Takes about 240 s.
/** CAs and sidecars of the last release, through an upgrade, the loss of an issuer, and a rollback. */
import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { killContainer, podsOf } from '../support/disrupt.ts';
import {
  dedicatedCluster,
  eventually,
  isReady,
  nodeImage,
  PODTLS_NAMESPACE,
  podtlsImage,
  upgradePodtls,
} from '../support/index.ts';
import { installLastRelease, lastReleaseImage } from '../support/last-release.ts';
import { managedClass } from '../support/managed-class.ts';
import { healthOf } from '../support/verdict.ts';
import { startWitnesses } from '../support/witness.ts';

/**
 * Fails each update of a CA Secret that is already larger than `size`, and each dry run. The write that adds a root
 * passes and the one that schedules it fails, which keeps the CA in the stage Publishing.
 */
const brokenWebhook = (secret, size) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: 'broken' },
  webhooks: [
    {
      name: 'broken.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { service: { namespace: PODTLS_NAMESPACE, name: 'absent' } },
      matchConditions: [
        {
          name: 'held',
          expression: `request.name == '${secret}' && (request.dryRun || size(oldObject.data['ca.json']) > ${size})`,
        },
      ],
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['secrets'] }],
    },
  ],
});

test('each stage opens and finishes, old sidecars renew and hold the switch, and a rollback loses no key', {
  timeout: 900_000,
}, async () => {
  const [cluster] = await Promise.all([dedicatedCluster({ install: false }), lastReleaseImage()]);
  await installLastRelease(cluster);
  const [released, current] = await Promise.all(
    [lastReleaseImage(), podtlsImage(), nodeImage()].map((image) => cluster.load(image)),
  );
  expect(current).not.toBe(released);
  const classes = {
    Steady: await managedClass(cluster, 'steady', '10s'),
    Retiring: await managedClass(cluster, 'retiring', '10s'),
    Waiting: await managedClass(cluster, 'waiting', '120s'),
    Publishing: await managedClass(cluster, 'publishing', '10s'),
  };
  const { Steady: steady, Retiring: retiring, Waiting: waiting, Publishing: publishing } = classes;
  const inStage = ({ ca }, stage) =>
    eventually(async () => expect((await ca()).stage).toBe(stage), { timeout: 200_000 });
  const annotate = ({ name }) =>
    cluster.patch('CredentialClass', name, { metadata: { annotations: { 'podtls.io/rotate': `${Date.now()}` } } });
  const storedKeys = async ({ name }) => {
    const { data } = await cluster.in(PODTLS_NAMESPACE).get('Secret', `podtls-ca-${name}`);
    return JSON.parse(atob(data['ca.json'])).generations.map(({ key }) => key);
  };

  const issuerImages = async () => [
    ...new Set((await podsOf(cluster, 'issuer')).map(({ spec }) => spec.containers[0].image)),
  ];

  await annotate(retiring);
  const annotations = { 'podtls.io/class': waiting.name, 'podtls.io/lifetime': '60s' };
  const old = await startWitnesses(waiting.ns, [
    { name: 'old-a', annotations },
    { name: 'old-b', annotations },
  ]);
  // These two have the default class, which does not rotate. The last release evicts nothing by default.
  const plain = await cluster.namespace();
  const lifetime = { 'podtls.io/lifetime': '40s' };
  await Promise.all([
    plain.startPod({ name: 'renews', annotations: lifetime }),
    plain.startPod({ name: 'asks', annotations: { ...lifetime, 'podtls.io/reload': 'evict' } }),
  ]);
  await eventually(async () => expect(await retiring.roles()).toEqual(['retired', 'signing']));
  // A longer leaf makes that stage last through the upgrade.
  await cluster.patch('CredentialClass', retiring.name, { spec: { lifetime: { max: '120s' } } });
  await annotate(waiting);
  await inStage(waiting, 'Waiting');
  const secret = `podtls-ca-${publishing.name}`;
  const { data } = await cluster.in(PODTLS_NAMESPACE).get('Secret', secret);
  await cluster.create(brokenWebhook(secret, Math.round(data['ca.json'].length * 1.5)));
  const dryRun = ['annotate', 'secret', secret, 'a=b', '-n', PODTLS_NAMESPACE, '--dry-run=server'];
  await eventually(() => expect(cluster.kubectl(...dryRun)).rejects.toThrow('broken.example.com'));
  await annotate(publishing);
  for (const [stage, each] of Object.entries(classes)) await inStage(each, stage);
  const keysBefore = await Promise.all(Object.values(classes).map(storedKeys));
  expect(await plain.exists('Pod', 'asks')).toBe(true);

  await upgradePodtls(cluster);
  expect(await issuerImages()).toEqual([current]);
  const plainCertificate = () => plain.readFile('renews', '/var/run/podtls/tls.crt');
  const plainAtUpgrade = await plainCertificate();
  for (const { name } of old) expect((await waiting.ns.get('Pod', name)).spec.initContainers[0].image).toBe(released);
  await cluster.delete('ValidatingWebhookConfiguration', 'broken');
  expect(await Promise.all(Object.values(classes).map(storedKeys))).toEqual(keysBefore);
  const renewed = async () =>
    Math.min(...(await Promise.all(old.map(async (each) => (await each.report()).certificates))));
  await cluster.patch('CredentialClass', waiting.name, { spec: { subject: { organizations: ['gained'] } } });
  const certificatesAtUpgrade = await renewed();
  await steady.rotate();
  for (const each of [steady, publishing])
    await eventually(async () => expect(await each.roles()).toEqual(['retired', 'signing']));

  // The old sidecars report that their apps have not reloaded, and that evidence survives the loss of each issuer.
  const stuck = ['old-a NotReloaded', 'old-b NotReloaded'];
  await eventually(async () => expect(await waiting.behind()).toEqual(stuck));
  await waiting.pastEarliestSwitch();
  for (const index of [0, 1]) {
    await killContainer(cluster, (await podsOf(cluster, 'issuer'))[index]);
    await eventually(async () => {
      const issuer = (await podsOf(cluster, 'issuer'))[index];
      return isReady(issuer) && issuer.status.containerStatuses[0].restartCount > 0;
    });
  }
  await eventually(async () => (await renewed()) > certificatesAtUpgrade);
  const subjectOf = async ({ name }) =>
    new X509Certificate(await waiting.ns.readFile(name, '/var/run/podtls/tls.crt')).subject;
  for (const each of old) await eventually(async () => expect(await subjectOf(each)).toContain('O=gained'));
  expect([await waiting.roles(), await waiting.behind()]).toEqual([['signing', 'next'], stuck]);
  for (const each of old) expect(await each.report()).toMatchObject({ failures: [], badFiles: [] });

  // An old sidecar renews, what it cannot report is not known, and its request for an eviction is met.
  await eventually(async () => expect(await plainCertificate()).not.toBe(plainAtUpgrade));
  const notKnown = { status: 'Unknown', reason: 'NotReported', message: expect.stringMatching(/not known.*0\.2\.0/) };
  await eventually(async () => expect(healthOf(await plain.get('Pod', 'renews'))).toMatchObject(notKnown));
  expect(await steady.podtls('explain', 'renews', '-n', plain.name)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/App holds +not known: the sidecar is of release 0\.2\.0/),
  });
  await eventually(async () => expect(await plain.exists('Pod', 'asks')).toBe(false));
  expect((await plain.events('asks')).map(({ reason }) => reason)).toContain('EvictedForRenewal');

  for (const { name } of old) await waiting.ns.delete('Pod', name);
  await eventually(async () => expect(await waiting.roles()).toEqual(['retired', 'signing']));
  await inStage(retiring, 'Steady');

  // A rollback in the middle of a rotation that a pod holds up.
  const pod = { 'podtls.io/class': steady.name, 'podtls.io/trust-only': 'true' };
  await steady.ns.startPod({ name: 'holder', annotations: pod });
  await steady.rotate();
  await steady.pastEarliestSwitch();
  const keys = await Promise.all(Object.values(classes).map(storedKeys));
  await cluster.helm('rollback', 'podtls', '1', '-n', PODTLS_NAMESPACE, '--wait');
  await eventually(async () => expect(await issuerImages()).toEqual([released]), { timeout: 150_000 });
  expect(await steady.roles()).toEqual(['retired', 'signing', 'next']);
  expect(await Promise.all(Object.values(classes).map(storedKeys))).toEqual(keys);
  await steady.ns.startPod({ name: 'after', annotations: { 'podtls.io/class': steady.name } });
  await steady.ns.delete('Pod', 'holder');
  await eventually(async () => expect((await steady.roles()).at(-1)).toBe('signing'));
});
