import { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { KEY_TYPES } from '../../../../shared/x509/keys.ts';
import { readEnvironment } from '../../../../sidecar/environment.ts';
import { openssl } from '../../../support/openssl.ts';
import { startRig } from '../../../support/rig.ts';
import { reissue } from '../../app/app.ts';

function open(pod, file, password) {
  const store = readFileSync(join(pod.directory(), file));
  return openssl(['pkcs12', '-in', 'store', '-nodes', '-passin', `pass:${password}`], { store });
}

test.concurrent.for(KEY_TYPES)('OpenSSL finds the PEM files in the stores of a %s key', async (type, t) => {
  const rig = await startRig({}, t.onTestFinished);
  const pod = await rig.startPod({ annotations: { format: 'pem, pkcs12', 'key-type': type } });
  const keystore = open(pod, 'keystore.p12', 'changeit');
  expect(keystore).toContain('friendlyName: tls');
  expect(keystore).toContain(pod.read('tls.key'));
  expect(keystore).toContain(pod.read('tls.crt'));
  expect(open(pod, 'truststore.p12', 'changeit')).toContain(pod.read('ca.crt'));
});

test.concurrent.for([
  ['a $(plain) "one"', 'a $(plain) "one"'],
  ['made-with-echo\r\n', 'made-with-echo'],
  ['pässwörd🔑', 'pässwörd🔑'],
  ['x'.repeat(200), 'x'.repeat(200)],
  ['', ''],
])('both stores have the password of a Secret that holds %j', async ([stored, password], t) => {
  const rig = await startRig({}, t.onTestFinished);
  const pod = await rig.createPod({ annotations: { format: 'pkcs12', 'pkcs12-password-secret': 'stores/password' } });
  const { env } = pod.pod.spec.initContainers[0];
  const fromSecret = env.find(({ valueFrom }) => valueFrom?.secretKeyRef);
  expect(fromSecret.valueFrom.secretKeyRef).toEqual({ name: 'stores', key: 'password' });
  const { passwords } = readEnvironment({ [env[0].name]: env[0].value, [fromSecret.name]: stored });
  await pod.reportIPs(['10.0.0.7']);
  pod.startSidecar({ podIPs: ['10.0.0.7'], passwords });
  expect(await pod.gate(['10.0.0.7'], 30_000)).toBeUndefined();
  for (const file of ['keystore.p12', 'truststore.p12']) {
    expect(open(pod, file, password)).toContain('BEGIN CERTIFICATE');
    expect(() => open(pod, file, 'changeit')).toThrow(/invalid password/);
  }
});

test.concurrent('renamed files keep their modes, and all formats change in one swap', async (t) => {
  const rig = await startRig({}, t.onTestFinished);
  const pod = await rig.startPod({
    annotations: { format: 'pem,pkcs12', 'file-names': 'keystore.p12=app.p12, tls.key=app.key', 'key-mode': '0600' },
  });
  await reissue(rig, pod, 'a');
  const paths = readdirSync(pod.directory()).filter((name) => !name.startsWith('..'));
  const modes = paths.map(
    (name) => `${name} ${(statSync(join(pod.directory(), name)).mode & 0o077) === 0 ? 'private' : 'public'}`,
  );
  expect(modes.sort()).toEqual([
    'app.key private',
    'app.p12 private',
    'ca.crt public',
    'tls-combined.pem private',
    'tls.crt public',
    'truststore.p12 public',
  ]);
  const generations = new Set(paths.map((name) => dirname(realpathSync(join(pod.directory(), name)))));
  expect([...generations]).toEqual([realpathSync(join(pod.directory(), '..data'))]);
  expect(new X509Certificate(open(pod, 'app.p12', 'changeit')).raw).toEqual(pod.certificate().raw);
});

test.concurrent('the key has the alias that the pod states, which needs a keystore', async (t) => {
  const rig = await startRig({}, t.onTestFinished);
  const pod = await rig.startPod({ annotations: { format: 'pkcs12', 'pkcs12-alias': 'user' } });
  expect(open(pod, 'keystore.p12', 'changeit').match(/friendlyName: .*/g)).toEqual(Array(2).fill('friendlyName: user'));
  await expect(rig.createPod({ name: 'pem', annotations: { 'pkcs12-alias': 'user' } })).rejects.toThrow('add pkcs12');
});
