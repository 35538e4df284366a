import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { BUILT_IN_PRESETS } from '../../../shared/annotations/presets.ts';
import { configOf, injected, podWith, sidecarOf } from '../../support/injection.ts';

const APPS = Object.keys(BUILT_IN_PRESETS);
const frozen = (annotations, index = 0) =>
  configOf(injected(podWith({ securityContext: { runAsUser: 1000 } }, annotations))).credentials[index];

test.each(APPS)('the preset %s does what its annotations would, and has an example', (app) => {
  const { preset, ...rest } = frozen({ app });
  const { 'run-as-user': _, ...options } = BUILT_IN_PRESETS[app];
  expect(preset).toEqual({ app, options });
  expect(rest).toEqual(frozen(preset.options));
  const examples = readdirSync('examples', { recursive: true }).filter((path) => path.endsWith('.yaml'));
  expect(examples.some((path) => readFileSync(`examples/${path}`, 'utf8').includes(`/app: ${app}\n`))).toBe(true);
});

test('an unknown preset is refused with the list', () => {
  expect(() => frozen({ app: 'apache' })).toThrow(`expected one of ${APPS.join(', ')}`);
  expect(frozen({ app: ' NGINX\n' }).preset.app).toBe('nginx');
});

test('a stated option wins, even as none, and is not shown as set by the preset', () => {
  expect(frozen({ app: 'nginx', 'verify-port': '8443' })).toMatchObject({ verifyPorts: [{ port: 8443 }] });
  const bare = frozen({ app: 'redis', reload: 'none', 'verify-port': 'none' });
  expect([bare.reload, bare.verifyPorts, bare.onTrustChange, bare.preset.options]).toEqual([
    undefined,
    undefined,
    'none',
    {},
  ]);
});

test.each([{ 'trust-only': 'true' }, { reload: 'evict' }])('with %j a preset checks no port', (stated) => {
  expect(frozen({ app: 'nginx', ...stated }).verifyPorts).toBeUndefined();
});

test('a further credential has a preset of its own', () => {
  const annotations = { 'peer.podtls.io/app': 'zookeeper' };
  expect([frozen(annotations).layout, frozen(annotations, 1).layout]).toEqual([undefined, 'files']);
});

test('a conflict names the preset that set the option', () => {
  expect(() => frozen({ app: 'zookeeper', hosts: 'fleet' })).toThrow('which podtls.io/app: zookeeper sets');
});

test('ports are read as people type them', () => {
  expect(frozen({ 'verify-port': '3306 / MySQL,\n8443, 8443,' }).verifyPorts).toEqual([
    { port: 3306, protocol: 'mysql' },
    { port: 8443, protocol: 'tls' },
  ]);
});

test.each([
  [{ 'verify-port': '1,1/mysql' }, 'two protocols'],
  [{ 'verify-port': '1,2,3,4,5,6,7,8,9' }, '1 to 8'],
  [{ 'verify-port': '25/smtp' }, 'PORT/mysql'],
  [{ 'verify-port': '1', 'verify-grace': '2d' }, '24h'],
  [{ 'verify-grace': '1m', 'trust-only': 'true' }, 'has no certificate'],
  [{ reload: 'exec: ' }, 'exec:COMMAND'],
  [{ 'reload-container': 'app' }, 'only exec:COMMAND'],
])('%j is refused', (annotations, reason) => {
  expect(() => frozen(annotations)).toThrow(reason);
});

describe("an admin's own preset", () => {
  const presets = {
    base: { reload: 'signal:HUP:server', 'mount-path': '/tls', lifetime: '2h', 'run-as-user': '1001' },
    nginx: { reload: 'evict' },
    broken: { 'verify-grace': '2d' },
  };
  const podOf = (annotations) => injected(podWith({}, annotations), { presets });

  test('sets its options and the user, and gives way to the pod', () => {
    const pod = podOf({ app: 'Base', lifetime: '1h' });
    expect(configOf(pod).credentials[0]).toMatchObject({
      reload: { signal: 'SIGHUP', process: 'server' },
      request: { lifetimeSeconds: 3600 },
    });
    expect(pod.spec.containers[0].volumeMounts[0].mountPath).toBe('/tls');
    expect(sidecarOf(pod).securityContext.runAsUser).toBe(1001);
  });

  test('takes the place of a built-in one of its name, whole', () => {
    expect(configOf(podOf({ app: 'nginx' })).credentials[0].preset.options).toEqual({ reload: 'evict' });
  });

  test('is listed for a name that is unknown, also one that every object has', () => {
    expect(() => podOf({ app: 'constructor' })).toThrow('expected one of base, broken, etcd');
  });

  test('with a bad value refuses the pods that name it, and says where the value is', () => {
    expect(() => podOf({ app: 'broken' })).toThrow('option verify-grace of the preset broken has the value "2d"');
  });
});
