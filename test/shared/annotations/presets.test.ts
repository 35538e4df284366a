import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { PRESETS } from '../../../shared/annotations/presets/table.ts';
import { configOf, injected, podWith } from '../../support/injection.ts';

const APPS = Object.keys(PRESETS);
const frozen = (annotations, index = 0) =>
  configOf(injected(podWith({ securityContext: { runAsUser: 1000 } }, annotations))).credentials[index];

test.each(APPS)('the preset %s does what its annotations would, and has an example', (app) => {
  const { preset, ...rest } = frozen({ app });
  expect(preset).toEqual({ app, options: PRESETS[app].options });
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
