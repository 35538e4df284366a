import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fixedPartsOf } from '../support/manual-samples.ts';
import { podtls } from './command.ts';

const pod = (name, annotations = {}) => ({
  kind: 'Pod',
  metadata: { name, labels: { app: name }, annotations: { 'podtls.io/inject': 'true', ...annotations } },
  spec: { containers: [{ name: 'app' }] },
});
const preview = (...objects) => podtls(['demo', '-f', '-'], objects.map((each) => JSON.stringify(each)).join('\n'));

test.concurrent("the demo prints the README's lines, serves two serials, and leaves no key behind", async ({
  onTestFinished,
}) => {
  const TMPDIR = mkdtempSync(join(tmpdir(), 'podtls-demo-'));
  onTestFinished(() => rmSync(TMPDIR, { recursive: true }));
  const { code, stdout, stderr } = await podtls(['demo'], '', { TMPDIR });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toContain('The cluster is a stand-in');
  const [, sample] = /```text\n(.*?)```/s.exec(readFileSync('README.md', 'utf8'));
  expect(fixedPartsOf(stdout)).toContain(fixedPartsOf(sample));
  expect(new Set(stdout.match(/serial +\w+/g)).size).toBe(2);
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test.concurrent("-f shows names, and calls none of the app's ports on this machine", async ({ onTestFinished }) => {
  let calls = 0;
  const server = createServer((socket) => socket.destroy()).on('connection', () => calls++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  const { kind: _, ...template } = pod('db', {
    'podtls.io/class': 'corp',
    'podtls.io/lifetime': '30d',
    'podtls.io/verify-port': `${server.address().port}`,
  });
  const { code, stdout, stderr } = await preview(
    {
      kind: 'CredentialClass',
      metadata: { name: 'corp' },
      spec: { namespaceSelector: {}, source: { importedCA: { secretName: 'corp' } } },
    },
    { kind: 'Service', metadata: { name: 'db' }, spec: { clusterIP: 'None', selector: { app: 'db' } } },
    { kind: 'StatefulSet', metadata: { name: 'db' }, spec: { serviceName: 'db', template } },
  );
  expect({ code, stderr, calls }).toEqual({ code: 0, stderr: '', calls: 0 });
  for (const text of [
    'db-0.db.default.svc',
    ' db.default.svc.cluster.local',
    'stands in for its source importedCA',
    'LifetimeCapped',
  ]) {
    expect(stdout).toContain(text);
  }
});

test.concurrent('-f reports each refusal and each endless wait, and ends', async () => {
  const { code, stderr } = await preview(
    pod('greedy', { 'podtls.io/names': 'dns=bank.example.com' }),
    pod('lonely', { 'podtls.io/names': 'service=absent' }),
    pod('typo', { 'podtls.io/lifetme': '1h' }),
  );
  expect(stderr).toMatch(/greedy.*NameNotAllowed.*\n.*lonely.*WaitingForService.*\n.*typo.*podtls.io\/lifetime/);
  expect(code).toBe(1);
});
