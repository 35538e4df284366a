import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Client } from '../../cli/cluster/client.ts';
import { listCredentials } from '../../cli/list/list.ts';
import { systemClock } from '../../shared/process/clock.ts';
import { certificate, HOUR, storedPods } from './stored-pods.ts';

async function setUp() {
  const world = await storedPods();
  const { putPod } = world;
  const current = certificate('0A', 20);
  const healthy = { report: { certificate: current, holds: { ...current, evidence: 'reads' } } };
  putPod('web', {
    annotations: { 'roots.podtls.io/class': 'partners', 'roots.podtls.io/trust-only': 'true' },
    records: { default: healthy, roots: { report: {} } },
  });
  const report = { certificate: certificate('0C', 23), holds: { ...certificate('0B', 1.5), evidence: 'reads' } };
  const problems = [{ reason: 'FilesNotReread', message: 'not\nread \u001b[2J' }];
  putPod('stale', { records: { default: { report, problems, trust: 'NotReloaded' } } });
  putPod('new');
  putPod('stuck', {
    metadata: { creationTimestamp: new Date(Date.now() - HOUR) },
    status: { initContainerStatuses: [] },
  });
  putPod('done', { status: { phase: 'Succeeded' } });
  putPod('plain', { annotations: { 'podtls.io/inject': 'false' } });
  putPod('no', { namespace: 'other', records: { default: healthy } });
  const listed = async (...flags) =>
    (await world.api.json('list', ...flags)).items.map(({ pod, credential }) => `${pod} ${credential}`);
  return { ...world, listed };
}

test("list has a row for each credential of the context's running pods", async () => {
  const { api } = await setUp();
  const { code, stdout } = await api.run('list');
  expect(
    stdout
      .trimEnd()
      .split('\n')
      .map((line) => line.split(/ +/)),
  ).toEqual([
    ['POD', 'CREDENTIAL', 'CLASS', 'EXPIRES', 'HOLDS', 'TRUST', 'HEALTHY', 'REASON'],
    ['web', 'default', 'default', expect.stringMatching(/^(20h|19h59m)$/), 'current', 'current', 'True', '-'],
    ['web', 'roots', 'partners', '-', '-', 'current', 'True', '-'],
    [
      'stale',
      'default',
      'default',
      expect.any(String),
      expect.stringMatching(/^old\(1h\d\dm\)$/),
      'behind',
      'False',
      'FilesNotReread',
    ],
    ['new', 'default', 'default', '-', 'unknown', 'unknown', 'Unknown', 'NotReported'],
    ['stuck', 'default', 'default', '-', 'unknown', 'unknown', 'False', 'Waiting'],
  ]);
  expect(code).toBe(0);
  expect((await api.run('list', '-A', '-o', 'wide')).stdout).toMatch(
    /^NAMESPACE .*\nshop +stale .* 0C .* not read \[2J\n/s,
  );
});

test('list filters, and --expiring-within counts the certificate that the app holds', async () => {
  const { listed } = await setUp();
  expect(await listed('--unhealthy')).toEqual(['stale default', 'stuck default']);
  expect(await listed('--expiring-within', '2h')).toEqual(['stale default']);
  expect(await listed('--expiring-within', '21h', '-A')).toEqual(['web default', 'stale default', 'no default']);
  expect(await listed('--class', 'partners')).toEqual(['web roots']);
  expect(await listed('-l', 'app=new')).toEqual(['new default']);
  expect(await listed('-n', 'other')).toEqual(['no default']);
});

test('JSON and YAML are one document over several pages, also with no item', async () => {
  const { api } = await setUp();
  for (const flags of [['-A'], ['-n', 'empty']]) {
    const yaml = (await api.run('list', ...flags, '-o', 'yaml')).stdout;
    expect(parse(yaml, { version: '1.1' })).toEqual(await api.json('list', ...flags));
  }
  expect((await api.json('list')).items).toMatchObject([
    {
      namespace: 'shop',
      pod: 'web',
      class: 'default',
      serial: '0A',
      notAfter: expect.stringMatching(/Z$/),
      healthy: true,
    },
    { serial: null, notAfter: null, healthy: true },
    { healthy: false, reason: 'FilesNotReread', holds: { serial: '0B', isCurrent: false } },
    { healthy: null },
    { healthy: false },
  ]);
  expect(await api.run('list', '-n', 'empty')).toEqual({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('-A looks in all'),
  });
});

const FILES = certificate('0B', 24);
const FIRST = certificate('0A', 20);

test.for([
  ['a server whose app has read no key', { proxy: '8443:80' }, {}, /^current$/],
  ['a client whose app has read no key', { connect: '6379:redis:6380' }, {}, /^current$/],
  ['an app that has read an old key too', { proxy: '8443:80' }, { holds: { ...FIRST, evidence: 'reads' } }, /^old\(/],
  ['an app whose reads cannot be seen', { proxy: '8443:80' }, { mayHold: FIRST }, /^unknown$/],
  ['a client with no certificate', { connect: '80:web:443', 'trust-only': 'true' }, { certificate: undefined }, /^-$/],
] as const)('HOLDS in a pod with the proxy, for %s', async ([, options, report, holds]) => {
  const { api, putPod } = await storedPods();
  putPod('web', {
    annotations: Object.fromEntries(Object.entries(options).map(([key, value]) => [`podtls.io/${key}`, value])),
    records: { default: { report: { certificate: FILES, ...report } } },
    status: { containerStatuses: [{ name: 'app', state: { running: { startedAt: new Date() } } }] },
  });
  const [header, row] = (await api.run('list')).stdout.split('\n').map((line) => line.split(/ +/));
  expect(row[header.indexOf('HOLDS')]).toMatch(holds);
});

test('a certificate that has expired while no issuer ran is not healthy', async () => {
  const { api, putPod } = await storedPods();
  putPod('web', { records: { default: { report: { certificate: certificate('0A', -0.5) } } } });
  expect((await api.run('list', '--unhealthy')).stdout).toMatch(/web .* expired .* False +CertificateExpired/);
});

test('list prints each page before it asks for the next, and clears its progress before it prints', async () => {
  const { putPod } = await storedPods();
  const happened = [];
  const pages = ['a', 'b'].map((name) => ({
    items: [putPod(name)],
    metadata: { continue: name === 'a' ? 'next' : '' },
  }));
  const send = async () => happened.push('ask') && [Buffer.from(JSON.stringify(pages.shift()))];
  const screen = { write: async () => void happened.push('print'), progress: (text) => happened.push(text) };
  await listCredentials(new Client({ send }), { output: 'text' }, screen, systemClock);
  expect(happened).toEqual(['ask', '', 'print', '1 pods read', 'ask', '', 'print', '2 pods read', '']);
});

test('a user who may not list pods is told so, and gets no empty list', async () => {
  const { api } = await setUp();
  api.forbidden = ['pods'];
  expect(await api.run('list', '-o', 'json')).toEqual({
    code: 3,
    stdout: '',
    stderr: expect.stringContaining('ask for that right'),
  });
});
