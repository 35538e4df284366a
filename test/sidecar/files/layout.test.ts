import { createPrivateKey, X509Certificate } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync, renameSync, watch, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CONFIG_MAPS } from '../../../kube/resources.ts';
import { eventually, POD_IPS, startRig } from '../../support/rig.ts';
import { newRoot } from '../app/app.ts';

const FILES = ['ca.crt', 'keystore.p12', 'server.crt', 'tls-combined.pem', 'tls.key', 'truststore.p12'];

async function start() {
  const rig = await startRig();
  const annotations = { layout: 'Files', format: 'pem,pkcs12', 'file-names': 'tls.crt=server.crt', 'key-mode': '0600' };
  const pod = await rig.startPod({ annotations });
  const [{ directory }] = pod.config.credentials;
  const read = (name) => readFileSync(join(directory, name), 'utf8');
  const isPair = () => new X509Certificate(read('server.crt')).checkPrivateKey(createPrivateKey(read('tls.key')));
  return { rig, pod, directory, read, isPair };
}

test("the volume's root holds regular files with their modes, before the app may start", async () => {
  const { directory, isPair } = await start();
  expect(readdirSync(directory).sort()).toEqual(['.files', '.work', ...FILES]);
  expect(FILES.filter((name) => !lstatSync(join(directory, name)).isFile())).toEqual([]);
  expect(lstatSync(join(directory, 'tls.key')).mode & 0o777).toBe(0o600);
  expect(isPair()).toBe(true);
});

test.runIf(process.platform === 'linux')(
  'a watcher sees one rename of each file that has changed, the certificate right after its key',
  async () => {
    const { rig, directory, read, isPair } = await start();
    const seen = [];
    const watcher = watch(directory, (type, name) => seen.push(`${type} ${name}`));
    onTestFinished(() => watcher.close());
    rig.putService('a');
    await eventually(() => expect(seen.slice(-2)).toEqual(['rename tls.key', 'rename server.crt']));
    expect(seen.toSorted()).toEqual(FILES.filter((name) => !/ca|trust/.test(name)).map((name) => `rename ${name}`));
    expect(new X509Certificate(read('server.crt')).subjectAltName).toContain('DNS:a.');
    expect(isPair()).toBe(true);

    seen.length = 0;
    const data = { 'ca.crt': await newRoot('Corp') };
    rig.cluster.put(CONFIG_MAPS, { metadata: { namespace: 'podtls', name: 'more' }, data });
    rig.putClass('default', { additionalTrust: [{ configMapName: 'more' }] });
    // Jetty rereads its truststore only when its keystore changes.
    await eventually(() => expect(seen).toEqual(['rename ca.crt', 'rename truststore.p12', 'rename keystore.p12']));
  },
);

test('a sidecar that was killed between two renames puts the pair right, without the issuer', async () => {
  const { rig, pod, directory, isPair } = await start();
  await pod.stopSidecar();
  await rig.stop();
  writeFileSync(join(directory, 'draft'), 'the key of a generation that was never completed');
  renameSync(join(directory, 'draft'), join(directory, 'tls.key'));
  pod.startSidecar({ podIPs: POD_IPS });
  await eventually(() => expect(isPair()).toBe(true));
});
