// Takes about 90 s.
import { mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { verifyStrictly } from '../../test/support/openssl.ts';
import { makeCa } from '../../test/support/pki.ts';
import {
  type Cluster,
  dedicatedCluster,
  eventually,
  installPodtls,
  isReady,
  type Namespace,
  PODTLS_NAMESPACE,
  run,
  service,
  tools,
} from '../support/index.ts';
import { stepsOf } from '../support/manual-steps.ts';
import { MODULE_IN_IMAGE, pkcs11Image } from '../support/pkcs11-image.ts';
import { RUN_DIR } from '../support/settings.ts';
import { MODULE, makeToken, PIN } from '../support/softhsm.ts';
import { classBecomes, example } from './support/class-setup.ts';
import { eventOf } from './support/events.ts';

const KEYS = { p384: 'EC:secp384r1', rsa: 'rsa:2048' };
const folder = mkdtempSync(join(RUN_DIR, 'softhsm-'));
const inFolder = (name: string) => join(folder, name);
const root = makeCa('Root');
const hsm = example('pkcs11');
const certificates: Record<string, string> = {};
let cluster: Cluster;
let ns: Namespace;

const putSecret = (name: string, stringData: object) =>
  cluster.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: PODTLS_NAMESPACE, name }, stringData });
const putClass = (name: string, changes: object) =>
  cluster.apply({
    ...hsm,
    metadata: { name },
    spec: { ...hsm.spec, source: { pkcs11: { ...hsm.spec.source.pkcs11, ...changes } } },
  });
const chainOf = (pod: string) => ns.readFile(pod, '/var/run/podtls/tls.crt');

/** The guide's own commands make the key `pods-ca`, and have the root certify it. */
async function caOfTheGuide(env: Record<string, string>): Promise<string> {
  const { script } = stepsOf('guides/pkcs11').find((step) => step.script.includes('pkcs11-tool'));
  writeFileSync(inFolder('root.crt'), root.cert);
  writeFileSync(inFolder('root.key'), root.key);
  const withSoftHsm = script.replace('/opt/hsm/libvendor.so', `${MODULE} --pin ${PIN}`);
  expect(await run(['env', '-C', folder, 'bash', '-euc', withSoftHsm], { env })).toContain('never extractable');
  return readFileSync(inFolder('pods-ca.crt'), 'utf8');
}

beforeAll(async () => {
  const token = await makeToken(folder);
  certificates['pods-ca'] = await caOfTheGuide(token.env);
  for (const [label, keyType] of Object.entries(KEYS)) {
    const { certificate, report } = await token.addCa(label, keyType, root);
    expect(report).toContain('never extractable');
    certificates[label] = certificate;
  }
  writeFileSync(inFolder('softhsm2.conf'), 'directories.tokendir = /hsm/tokens\n');
  await run(['chown', '-R', '65532', folder]);

  const [variant, started] = await Promise.all([pkcs11Image(), dedicatedCluster({ install: false })]);
  cluster = started;
  const [repository, tag] = (await cluster.load(variant)).split(':');
  const issuer = {
    image: { repository, tag },
    extraEnv: [
      { name: 'SOFTHSM2_CONF', value: '/hsm/softhsm2.conf' },
      { name: 'LD_LIBRARY_PATH', value: '/nodejs/lib:/opt/hsm' },
    ],
    extraVolumes: [{ name: 'hsm', hostPath: { path: folder } }],
    extraVolumeMounts: [{ name: 'hsm', mountPath: '/hsm' }],
  };
  await installPodtls(cluster, { values: { issuer, webhook: { replicas: 1 }, pkcs11: { module: MODULE_IN_IMAGE } } });
  await putSecret('hsm-ca', { 'tls.crt': certificates['pods-ca'], 'ca.crt': root.cert });
  ns = await cluster.namespace({ name: 'shop', labels: { 'example.com/hsm': 'true' } });
});

test('a wrong PIN is named, and the right one is taken up when the Secret changes', async () => {
  await putSecret('hsm-pin', { pin: 'not-the-pin' });
  await cluster.apply(hsm);
  expect(await classBecomes(cluster, 'hsm', 'PINRejected')).toContain('podtls/hsm-pin (CKR_PIN_INCORRECT)');
  await putSecret('hsm-pin', { pin: `${PIN}\n` });
  await classBecomes(cluster, 'hsm', 'Ready');
});

test('a wrong label, and the label of another key, are named', async () => {
  const mistakes = [
    [{ tokenLabel: 'typo' }, 'SourceUnavailable', 'no token has that label. The module shows "podtls"'],
    [{ keyLabel: 'typo' }, 'SourceUnavailable', 'no private EC key has the label "typo"'],
    [{ keyLabel: 'p384' }, 'CAInvalid', 'does not match the certificate'],
    [{ keyLabel: 'rsa' }, 'SourceUnavailable', 'no private EC key has the label "rsa"'],
  ] as const;
  for (const [changes, reason, cause] of mistakes) {
    await putClass('mistaken', changes);
    await eventually(async () => expect(await classBecomes(cluster, 'mistaken', reason)).toContain(cause));
  }
  await cluster.delete('CredentialClass', 'mistaken');
});

test('OpenSSL, Go and Java accept what ECDSA and RSA keys in the token have signed', async () => {
  const annotations = { 'podtls.io/class': 'hsm', 'podtls.io/lifetime': '20s' };
  for (const label of ['p384', 'rsa']) {
    await putSecret(label, { 'tls.crt': root.cert + certificates[label] });
    await putClass(label, { keyLabel: label, certificateSecret: label });
    annotations[`${label}.podtls.io/class`] = label;
  }
  await ns.create(service('web', 443));
  await ns.startPod({ name: 'web', annotations: { ...annotations, 'long.podtls.io/class': 'hsm' } });

  const files = [];
  for (const [credential, label] of Object.entries({ long: 'pods-ca', p384: 'p384', rsa: 'rsa' })) {
    const read = (name: string) => ns.readFile('web', `/var/run/podtls-${credential}/${name}`);
    const chain = await read('tls.crt');
    expect(await read('ca.crt')).toBe(root.cert);
    expect(verifyStrictly(chain, root.cert, '-verify_hostname', 'web.shop.svc')).toContain('OK');
    // These two judge one signature each: the token's.
    writeFileSync(inFolder(`${label}.leaf`), chain);
    files.push(inFolder(`${label}.crt`), inFolder(`${label}.leaf`));
  }
  const [go = '', java = ''] = await tools('go', 'java');
  const [byGo, byJava] = await Promise.all([
    run([go, 'run', 'e2e/judges/chains.go', ...files], {
      env: { CGO_ENABLED: '0', GOCACHE: join(RUN_DIR, 'go-cache'), GOPATH: inFolder('go') },
    }),
    run([java, '-XX:TieredStopAtLevel=1', 'e2e/judges/Chains.java', ...files]),
  ]);
  expect(byGo.trim().split('\n')).toHaveLength(3);
  expect(byJava).toBe(byGo);
  for (const name of ['p384', 'rsa']) await cluster.delete('CredentialClass', name);
});

test('the token goes away, then hangs, and comes back: other classes go on, and nothing restarts', async () => {
  renameSync(inFolder('tokens'), inFolder('tokens.away'));
  await run(['mkdir', inFolder('tokens')]);
  await ns.createPod({ name: 'unlucky', annotations: { 'podtls.io/class': 'hsm' } });
  expect(await eventOf(ns, 'unlucky', 'SignerFailed')).toContain('the token "podtls" failed');
  await classBecomes(cluster, 'hsm', 'SourceUnavailable');

  // The module blocks for good as it opens a pipe that nobody writes to.
  await run(['mkfifo', inFolder('pipe')]);
  await run(['cp', inFolder('softhsm2.conf'), inFolder('saved.conf')]);
  renameSync(inFolder('pipe'), inFolder('softhsm2.conf'));
  await ns.startPod({ name: 'managed' });
  await eventually(async () =>
    expect(await classBecomes(cluster, 'hsm', 'SourceUnavailable')).toContain('no answer within 10s'),
  );
  expect(isReady(await ns.get('Pod', 'unlucky'))).toBe(false);
  const held = await chainOf('web');

  await run(['mv', '-T', inFolder('tokens.away'), inFolder('tokens')]);
  renameSync(inFolder('saved.conf'), inFolder('softhsm2.conf'));
  await ns.ready('unlucky');
  expect(verifyStrictly(await chainOf('unlucky'), root.cert)).toContain('OK');
  await eventually(async () => {
    const renewed = await chainOf('web');
    expect(renewed).not.toBe(held);
    expect(verifyStrictly(renewed, root.cert)).toContain('OK');
  });
  await classBecomes(cluster, 'hsm', 'Ready');

  const own = cluster.in(PODTLS_NAMESPACE);
  const issuers = await own.list('Pod', { labelSelector: 'app.kubernetes.io/component=issuer' });
  expect(issuers.map(({ status }) => status.containerStatuses[0].restartCount)).toEqual([0, 0]);
  for (const { metadata } of issuers) expect(await own.get('Pod', `${metadata.name}/log`)).not.toContain(PIN);
});
