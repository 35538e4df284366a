// Takes about 30 s.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CHAINS, importChain } from '../../test/issuer/ca/imported/chains.ts';
import { pkcs7, pkcs12 } from '../../test/issuer/ca/imported/exports.ts';
import { makeCa, makeKey } from '../../test/support/pki.ts';
import { attempt, defer, PODTLS_NAMESPACE, run, sharedCluster, tools } from '../support/index.ts';
import { CACHE_DIR, RUN_DIR } from '../support/settings.ts';
import { classBecomes } from './support/class-setup.ts';

const dir = mkdtempSync(join(RUN_DIR, 'ca-files-'));

function file(name, content) {
  writeFileSync(join(dir, name), content);
  return join(dir, name);
}

/** For each chain, why OpenSSL at security level 2, Go and Java reject it. */
async function rejections(chains) {
  const pairs = chains.map(({ roots, chain }, at) => [file(`roots-${at}`, roots), file(`chain-${at}`, chain)]);
  const [go, java] = await tools('go', 'java');
  const env = { GOCACHE: join(CACHE_DIR, 'go-build'), GOPATH: join(dir, 'go') };
  const outputs = await Promise.all([
    run([go, 'run', 'e2e/judges/verdicts.go', ...pairs.flat()], { env }),
    run([java, '-XX:TieredStopAtLevel=1', 'e2e/judges/Verdicts.java', ...pairs.flat()]),
  ]);
  const found = [];
  for (const [at, [roots, chain]] of pairs.entries()) {
    const flags = ['-auth_level', '2', '-purpose', 'sslserver', '-CAfile', roots, '-untrusted', chain];
    const { code, stderr } = await attempt(['openssl', 'verify', ...flags, chain]);
    const verdicts = [code === 0 ? 'accepted' : `OpenSSL: ${stderr}`, ...outputs.map((text) => text.split('\n')[at])];
    found.push(verdicts.filter((verdict) => verdict !== 'accepted'));
  }
  return found;
}

/** Pods of classes whose files OpenSSL and keytool have exported, and kubectl has stored. */
async function issueFromExports() {
  const cluster = await sharedCluster();
  const own = cluster.in(PODTLS_NAMESPACE);
  const ns = await cluster.namespace();
  const root = makeCa('Exported root', { key: makeKey('rsa2048') });
  const ca = makeCa('Exported', { parent: root });
  const [keytool] = await tools('keytool');
  const legacy = file('legacy.pfx', pkcs12(ca, ca.cert, 'secret', '-legacy'));
  const fromJava = join(dir, 'java.p12');
  const passwords = ['-srcstorepass', 'secret', '-deststorepass', 'secret'];
  await run([keytool, '-importkeystore', '-srckeystore', legacy, '-destkeystore', fromJava, ...passwords]);
  const roots = file('chain.p7b', pkcs7(root.cert));

  const issue = async (store, at) => {
    const name = `${ns.name}-${at}`;
    defer(async () => {
      await cluster.delete('CredentialClass', name);
      await own.delete('ConfigMap', name);
      for (const kind of ['', 'podtls-imported-', 'podtls-signers-', 'podtls-additional-trust-'])
        await own.delete('Secret', kind + name);
    });
    const create = (...args) => cluster.kubectl('-n', PODTLS_NAMESPACE, 'create', ...args);
    await create(
      'secret',
      'generic',
      name,
      `--from-file=tls.p12=${store}`,
      `--from-file=${file('password', 'secret\n')}`,
    );
    await create('configmap', name, `--from-file=ca.crt=${roots}`);
    await cluster.create({
      apiVersion: 'podtls.io/v1alpha1',
      kind: 'CredentialClass',
      metadata: { name },
      spec: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
        allow: { names: ['pod'] },
        additionalTrust: [{ configMapName: name }],
        source: { importedCA: { secretName: name } },
      },
    });
    await classBecomes(cluster, name, 'Ready');
    expect((await cluster.get('CredentialClass', name)).status.conditions).toHaveLength(1);
    return { [`c${at}.podtls.io/class`]: name, [`c${at}.podtls.io/names`]: 'pod' };
  };
  const annotations = Object.assign({}, ...(await Promise.all([legacy, fromJava].map(issue))));
  await ns.startPod({ name: 'web', annotations });
  const read = async (at) => ({
    roots: await ns.readFile('web', `/var/run/podtls-c${at}/ca.crt`),
    chain: await ns.readFile('web', `/var/run/podtls-c${at}/tls.crt`),
  });
  return Promise.all([0, 1].map(read));
}

test('OpenSSL, Go and Java all accept a leaf exactly when its class has no warning', async () => {
  const issued = await issueFromExports();
  const imported = CHAINS.map(importChain);
  const found = await rejections([...imported, ...issued]);
  for (const [at, { weaknesses }] of imported.entries())
    expect.soft(found[at].length > 0, `${CHAINS[at].name}: ${weaknesses} / ${found[at]}`).toBe(weaknesses !== '');
  expect(found.slice(imported.length)).toEqual([[], []]);
});
