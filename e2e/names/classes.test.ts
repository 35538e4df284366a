// Takes about 20 s.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { verifyStrictly } from '../../test/support/openssl.ts';
import { eventually, type Namespace, sharedCluster } from '../support/index.ts';
import { classFor, classManifest, classWith, parseNames, podNames, warningOn } from '../support/names.ts';

let ns: Namespace;

beforeAll(async () => {
  ns = await (await sharedCluster()).namespace({ prefix: 'classes' });
});

test.concurrent('credentials from two classes have two chains, and neither verifies under the other CA', async () => {
  const [red, blue] = [
    await classFor(ns),
    await classFor(ns, { usages: ['client'], commonName: 'db:{pod}', lifetime: { max: '2h' } }),
  ];
  const pod = await ns.startPod({
    name: 'both',
    annotations: {
      'podtls.io/class': red,
      'db.podtls.io/class': blue,
      'db.podtls.io/names': 'spiffe',
      'db.podtls.io/lifetime': '3d',
      'peers.podtls.io/class': blue,
      'peers.podtls.io/trust-only': 'true',
    },
  });
  const files = ['/tls.crt', '/ca.crt', '-db/tls.crt', '-db/ca.crt', '-peers/ca.crt'].map((f) => `/var/run/podtls${f}`);
  const script = `for f in ${files.join(' ')}; do cat $f; echo ====; done; ls /var/run/podtls-peers`;
  const output = await ns.exec('both', ['sh', '-c', script]);
  const [redChain = '', redCa = '', blueChain = '', blueCa = '', peersCa, peersFiles] = output.split('====\n');

  expect(verifyStrictly(redChain, redCa, '-purpose', 'sslserver')).toContain('OK');
  expect(verifyStrictly(blueChain, blueCa, '-purpose', 'sslclient')).toContain('OK');
  expect(() => verifyStrictly(redChain, blueCa)).toThrow('unable to get local issuer');
  expect(() => verifyStrictly(blueChain, redCa)).toThrow('unable to get local issuer');
  expect(() => verifyStrictly(blueChain, blueCa, '-purpose', 'sslserver')).toThrow(/certificate purpose/);

  const [first, second] = [new X509Certificate(redChain), new X509Certificate(blueChain)];
  expect(parseNames(first.subjectAltName)).toEqual(podNames(pod).sort());
  expect(second.subjectAltName).toBe(`URI:spiffe://cluster.local/ns/${ns.name}/sa/default`);
  expect([first.subject, second.subject]).toEqual([`CN=${ns.name}/default`, 'CN=db:both']);
  expect(first.publicKey.equals(second.publicKey)).toBe(false);
  expect((Date.parse(second.validTo) - Date.now()) / 3_600_000).toBeCloseTo(2, 0);
  expect(await warningOn(ns, 'both', 'LifetimeCapped')).toContain('capped at 2h by spec.lifetime.max');

  expect(peersFiles?.trim()).toBe('ca.crt');
  expect(peersCa).toBe(blueCa);
  expect((await ns.trust(`class.${blue}.crt`)).trim()).toBe(blueCa.trim());
});

test.concurrent('an invalid class says what is wrong, disturbs no other, and serves once it is fixed', async () => {
  const { cluster } = ns;
  const good = await classFor(ns);
  const before = await classWith(cluster, good, 'Ready');
  const bad = await classFor(ns, { allow: { dnsPatterns: ['web-*.example.com'] } });
  const problem = /spec\.allow\.dnsPatterns\[0\]: "web-\*\.example\.com" is no pattern/;
  const { status } = await classWith(cluster, bad, 'InvalidSpec');
  expect(status.conditions).toMatchObject([
    { type: 'Ready', status: 'False', message: expect.stringMatching(problem) },
  ]);

  await ns.createPod({ name: 'held', annotations: { 'podtls.io/class': bad } });
  await ns.startPod({ name: 'served', annotations: { 'podtls.io/class': good } });
  expect(await warningOn(ns, 'held', 'ClassNotReady')).toMatch(problem);

  const table = await cluster.kubectl('get', 'credentialclass', good, bad, '-o', 'wide');
  const [head, goodRow, badRow] = table.split('\n');
  expect(head?.split(/ {2,}/)).toEqual([
    'NAME',
    'SOURCE',
    'READY',
    'REASON',
    'STAGE',
    'CA ENDS',
    'BEHIND',
    'AGE',
    'MESSAGE',
  ]);
  expect(goodRow).toMatch(/managedCA +True +Ready +Steady +\d{4}-\d\d-\d\dT/);
  expect(badRow).toMatch(/managedCA +False +InvalidSpec .* is no pattern/);

  await cluster.patch('CredentialClass', bad, { spec: { allow: { dnsPatterns: ['*.example.com'] } } });
  await classWith(cluster, bad, 'Ready');
  await ns.ready('held');
  // Two replicas have looked at the good class on each of these changes.
  expect((await cluster.get('CredentialClass', good)).status.conditions).toEqual(before.status.conditions);
});

test.concurrent('a class has a Ready condition before any issuer has seen it', async () => {
  const manifest = classManifest({ namespaceSelector: {}, source: { managedCA: {} } });
  const { status } = await ns.cluster.create(manifest, { dryRun: 'All' });
  expect(status.conditions).toMatchObject([{ type: 'Ready', status: 'Unknown', reason: 'Pending' }]);
});

test.concurrent.each([
  [{ namespaceSelector: undefined }, 'spec.namespaceSelector: Required'],
  [{ source: {} }, 'spec.source'],
  [{ source: { managedCA: {}, secret: {} } }, 'spec.source'],
  [{ allow: { names: ['service'] } }, 'supported values: "pod", "services"'],
  [{ usages: [] }, 'spec.usages'],
])('the API server refuses a class with %j', async (fields, message) => {
  const manifest = classManifest({ namespaceSelector: {}, source: { managedCA: {} }, ...fields });
  await expect(ns.cluster.create(manifest, { dryRun: 'All', fieldValidation: 'Strict' })).rejects.toThrow(message);
});

test.concurrent('a misspelt selector selects nothing, also from a client that does not validate', async () => {
  const name = await classFor(ns, { namespaceSelector: { matchLabel: { team: 'a' } } });
  const { status } = await classWith(ns.cluster, name, 'InvalidSpec');
  expect(status.conditions[0].message).toMatch(/spec.namespaceSelector: .*matchLabel/);
});

test.concurrent('a class publishes its trust only where it may be used', async () => {
  const other = await ns.cluster.namespace();
  const name = await classFor(ns);
  const key = `class.${name}.crt`;
  await ns.trust(key);
  expect((await other.get('ConfigMap', 'podtls-trust')).data).not.toHaveProperty([key]);

  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': other.name } };
  await ns.cluster.patch('CredentialClass', name, { spec: { namespaceSelector } });
  await other.trust(key);
  await eventually(async () => expect((await ns.get('ConfigMap', 'podtls-trust')).data).not.toHaveProperty([key]));
});
