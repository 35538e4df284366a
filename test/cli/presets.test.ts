import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parsePresets } from '../../cli/presets-file.ts';
import { PRESET_OPTIONS } from '../../shared/annotations/presets.ts';
import { podWith } from '../support/injection.ts';
import { podtls } from './command.ts';

const parse = (text: string) => parsePresets({ name: 'values.yaml', text });

test.each([
  'presets:\n  base:\n    verify-port: 8443\n    system-trust: yes\n    reload:\n  gone:\n',
  'USER-SUPPLIED VALUES:\r\npresets: { base: { verify-port: "8443", system-trust: true } }\r\n',
  '{ "podtls": { "presets": { "base": { "verify-port": 8443, "system-trust": true } } } }',
  'x: &x { verify-port: 1, system-trust: true }\npresets: { base: { <<: *x, verify-port: 8443 } }',
])('%j is read as Helm reads it', (text) => {
  expect(parse(text)).toEqual({ base: { 'verify-port': '8443', 'system-trust': 'true' } });
});

test('what "helm get values" prints for a release without presets gives none', () => {
  expect(parse('USER-SUPPLIED VALUES:\nlogLevel: info\n')).toEqual({});
  expect(parse('USER-SUPPLIED VALUES:\nnull\n')).toEqual({});
});

test.each([
  ['base: { reload: evict }', 'one key "presets"'],
  ['presets: [base]', 'presets must be a map'],
  ['presets: { Base: {} }', 'lower-case'],
  [
    'presets: { base: { relaod: evict } }',
    'option relaod of the preset base is unknown; the nearest one that a preset can set is reload',
  ],
  ['presets: { base: { reload: "signal:HUP" } }', 'option reload of the preset base has the value "signal:HUP"'],
  ['presets: { base: { key-mode: 0640 } }', 'needs quotes'],
  ['presets: { base: { format: [pem] } }', 'join a list with commas'],
])('%s is refused with its cause', (text, cause) => {
  expect(() => parse(text)).toThrow(cause);
});

test("the chart's schema knows the options that the webhook does", () => {
  const { definitions } = JSON.parse(readFileSync('charts/podtls/values.schema.json', 'utf8'));
  expect(Object.keys(definitions.preset.properties)).toEqual([...PRESET_OPTIONS, 'run-as-user']);
});

test('inject and demo follow the presets that they are given', async ({ onTestFinished }) => {
  const folder = mkdtempSync(join(tmpdir(), 'podtls-presets-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'pod.json');
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'Pod', ...podWith({}, { app: 'base' }) }));
  const values = 'presets: { base: { format: pkcs12 } }';
  const [without, inject, demo] = await Promise.all([
    podtls(['inject', '-f', file]),
    podtls(['inject', '-f', file, '--presets', '-'], values),
    podtls(['demo', '-f', file, '--presets', '-'], values),
  ]);
  expect(without).toMatchObject({ code: 1, stderr: expect.stringContaining('--presets') });
  expect(inject).toMatchObject({ code: 0, stderr: expect.stringContaining('base sets podtls.io/format: pkcs12') });
  expect(demo).toMatchObject({ code: 0, stdout: expect.stringContaining('keystore.p12') });
});
