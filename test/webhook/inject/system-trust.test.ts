import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { expect, test } from 'vitest';
import { rootsIn } from '../../issuer/controllers/trust-bundles/support.ts';
import { injected, patchFor, podWith, sidecarOf } from '../../support/injection.ts';
import { openssl } from '../../support/openssl.ts';
import { eventually, startRig } from '../../support/rig.ts';

const ON = { 'system-trust': 'true' };
const BUNDLE = '/var/run/podtls/system-ca.crt';
const JAVA = '-Djavax.net.ssl.trustStore=/var/run/podtls/system-truststore.p12';
const app = (env?, name = 'app') => ({ name, image: 'app', env });
const envOf = ({ env = [] }) => Object.fromEntries(env.map(({ name, value }) => [name, value]));
const given = (env, annotations = ON) => injected(podWith({ containers: [app(env)] }, annotations)).spec.containers[0];

test('the containers that have the files get the variables, once', () => {
  const spec = { initContainers: [app([], 'setup')], containers: [app(), app(undefined, 'other')] };
  const pod = injected(podWith(spec, { ...ON, containers: 'app,setup', reload: 'exec:true' }));
  const all = {
    SSL_CERT_FILE: BUNDLE,
    CURL_CA_BUNDLE: BUNDLE,
    REQUESTS_CA_BUNDLE: BUNDLE,
    NODE_EXTRA_CA_CERTS: BUNDLE,
    GIT_SSL_CAINFO: BUNDLE,
    GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: BUNDLE,
    SYSTEM_WGETRC: '/var/run/podtls/system-wgetrc',
    JAVA_TOOL_OPTIONS: JAVA,
  };
  expect([pod.spec.initContainers[1], ...pod.spec.containers].map(envOf)).toEqual([all, all, {}]);
  expect(envOf(pod.spec.initContainers[2])).toMatchObject(all);
  expect(envOf(sidecarOf(pod))).not.toHaveProperty('SSL_CERT_FILE');
  expect(patchFor(pod)).toEqual([]);
});

test.each([
  [{ name: 'SSL_CERT_FILE', value: '/own.crt' }, 'JAVA_TOOL_OPTIONS'],
  [{ name: 'NODE_EXTRA_CA_CERTS' }, 'JAVA_TOOL_OPTIONS'],
  [{ name: 'JAVA_TOOL_OPTIONS', value: '-Xmx1g' }, 'JDK_JAVA_OPTIONS'],
  [{ name: 'JDK_JAVA_OPTIONS', value: '-Xmx1g' }, 'JAVA_TOOL_OPTIONS'],
  [{ name: 'JAVA_TOOL_OPTIONS', value: '-Djavax.net.ssl.trustStore=/own.jks' }, undefined],
  [{ name: 'JAVA_TOOL_OPTIONS', value: '$(JDK_JAVA_OPTIONS)' }, 'JDK_JAVA_OPTIONS'],
  [{ name: 'JAVA_TOOL_OPTIONS', value: '-Xmx1g $(TLS_FLAGS)' }, undefined],
  [{ name: 'JAVA_TOOL_OPTIONS', valueFrom: { configMapKeyRef: { name: 'a', key: 'b' } } }, undefined],
])('%j stays, and Java is told through %s', (variable, java) => {
  const { env } = given([variable]);
  expect(env.filter(({ name }) => name === variable.name)).toEqual([variable]);
  expect(env.find(({ value }) => value === JAVA)?.name).toBe(java);
});

test('a copied pod with other annotations loses our variables, or has them moved', () => {
  const pod = injected(podWith({ containers: [app([{ name: 'SSL_CERT_FILE', value: '/own.crt' }])] }, ON));
  pod.metadata.annotations['podtls.io/mount-path'] = '/my $(tls)';
  expect(envOf(injected(pod).spec.containers[0])).toMatchObject({
    SSL_CERT_FILE: '/own.crt',
    CURL_CA_BUNDLE: '/my $$(tls)/system-ca.crt',
    JAVA_TOOL_OPTIONS: '-Djavax.net.ssl.trustStore=/my" "$$(tls)/system-truststore.p12',
  });
  pod.metadata.annotations['podtls.io/system-trust'] = 'false';
  expect(envOf(injected(pod).spec.containers[0])).toEqual({ SSL_CERT_FILE: '/own.crt' });
});

test('a clash of credentials or of file names is refused', () => {
  expect(() => given([], { ...ON, 'peer.podtls.io/system-trust': 'true' })).toThrow(/two credentials/);
  expect(() => given([], { ...ON, 'file-names': 'ca.crt=system-ca.crt' })).toThrow(/file-names does not go with/);
});

test('the public roots have files of their own, which follow a rotation, and only where they are asked for', async () => {
  const rig = await startRig();
  const pod = await rig.startPod({
    annotations: { ...ON, format: 'pem,pkcs12', 'plain.podtls.io/trust-only': 'true' },
  });
  const inStore = (name) =>
    rootsIn(
      openssl(['pkcs12', '-in', 'store', '-passin', 'pass:changeit'], {
        store: readFileSync(join(pod.directory(), name)),
      }),
    );
  rig.putClass('default', {}, { annotations: { 'podtls.io/rotate': '1' } });
  await eventually(() => expect(rootsIn(pod.read('ca.crt'))).toBe(2));
  expect(pod.read('system-ca.crt')).toBe(`${pod.read('ca.crt')}${rootCertificates.join('\n')}\n`);
  expect(['truststore.p12', 'system-truststore.p12'].map(inStore)).toEqual([2, 2 + rootCertificates.length]);
  expect(pod.read('system-wgetrc')).toBe(`ca_certificate = ${BUNDLE}\n`);
  expect(readdirSync(pod.directory('plain')).join()).not.toContain('system');
});

test('a variable from envFrom wins over ours, also when the files have moved', () => {
  const envFrom = [
    { configMapRef: { name: 'a' } },
    { secretRef: { name: 'b' }, prefix: 'SSL_' },
    { configMapRef: { name: 'c' }, prefix: 'X_' },
  ];
  const pod = injected(podWith({ containers: [{ ...app(), envFrom }] }, { ...ON, reload: 'exec:true' }));
  const entries = ({ spec }) => spec.containers[0].env.filter(({ name }) => name === 'SSL_CERT_FILE');
  const overrides = [
    { valueFrom: { configMapKeyRef: { name: 'a', key: 'SSL_CERT_FILE', optional: true } } },
    { valueFrom: { secretKeyRef: { name: 'b', key: 'CERT_FILE', optional: true } } },
  ];
  expect(entries(pod)).toMatchObject([{ value: BUNDLE }, ...overrides]);
  expect(patchFor(pod)).toEqual([]);
  pod.metadata.annotations['podtls.io/mount-path'] = '/tls';
  expect(entries(injected(pod))).toMatchObject([{ value: '/tls/system-ca.crt' }, ...overrides]);
});
