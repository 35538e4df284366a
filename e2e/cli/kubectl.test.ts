// Takes about 5 s.
/** The built command with the real kubectl, against a server on loopback that records what reaches it. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { podtls } from '../../test/cli/command.ts';
import { apiCertificates } from '../../test/support/api-certificates.ts';
import { eventually } from '../support/index.ts';

const { pair, intermediate } = apiCertificates('IP:127.0.0.1,DNS:api.cluster.test');
const POD_PATH = '/api/v1/namespaces/shop/pods/web';

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

async function setUp({ user = { token: 'plain' }, server = (port) => `https://127.0.0.1:${port}`, files = {} } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'podtls-kubectl-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const api = { seen: [], answer: (response) => response.writeHead(404).end() };
  const port = await listening(
    createServer(pair, (request, response) => {
      if (request.url.includes('/pods/')) api.seen.push(request);
      api.answer(response);
    }),
  );
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'c', cluster: { server: server(port), 'certificate-authority': 'ca.crt' } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u', namespace: 'shop' } }],
    'current-context': 'x',
  };
  for (const [name, content] of Object.entries({ ...files, 'ca.crt': intermediate, config: JSON.stringify(config) })) {
    writeFileSync(join(folder, name), content, { mode: 0o700 });
  }
  mkdirSync(join(folder, 'tmp'));
  const env = { PATH: process.env.PATH, HOME: folder, TMPDIR: join(folder, 'tmp'), KUBECONFIG: join(folder, 'config') };
  const explain = (more = {}, ...flags) => podtls(['explain', 'web', ...flags], '', { ...env, ...more });
  return { api, port, folder, env, explain };
}

const NOT_FOUND = { code: 3, stderr: expect.stringMatching(/^error: .*no pod.*\n$/) };

test('a token file, groups to impersonate and a path in the address reach the server', async () => {
  const { api, explain, env } = await setUp({
    user: { tokenFile: 'token', as: 'ann', 'as-groups': ['ops', 'dev'] },
    server: (port) => `https://127.0.0.1:${port}/k8s/clusters/one`,
    files: { token: 'from-file\n' },
  });
  expect(await explain()).toMatchObject(NOT_FOUND);
  expect(api.seen).toMatchObject([
    {
      url: `/k8s/clusters/one${POD_PATH}`,
      headers: { authorization: 'Bearer from-file', 'impersonate-user': 'ann', 'impersonate-group': 'ops, dev' },
    },
  ]);
  await explain({}, '--as', 'bob');
  expect(api.seen[1].headers['impersonate-user']).toBe('bob');
  expect(readdirSync(env.TMPDIR)).toEqual([]);
});

const LOGIN = `#!/bin/sh
echo run >> "$HOME/logins"
if [ -t 0 ]; then printf 'Code: ' >&2; read code; fi
echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"'"\${code:-quiet}"'"}}'
`;
const withLogin = (interactiveMode) => ({
  user: { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: './login', interactiveMode } },
  files: { login: LOGIN },
});

test('a login plugin beside the kubeconfig runs once, and a 429 is waited out', async () => {
  const { api, explain, folder } = await setUp(withLogin('Never'));
  api.answer = (response) => response.writeHead(api.seen.length === 1 ? 429 : 404, { 'retry-after': '1' }).end();
  expect(await explain()).toMatchObject(NOT_FOUND);
  expect(api.seen.map(({ headers }) => headers.authorization)).toEqual(['Bearer quiet', 'Bearer quiet']);
  expect(readFileSync(join(folder, 'logins'), 'utf8')).toBe('run\n');
});

test('a login plugin can ask at the terminal', async () => {
  const { api, env } = await setUp(withLogin('Always'));
  const command = '"$NODE" dist/podtls.cjs explain web';
  const terminal = spawn('script', ['-qec', command, '/dev/null'], { env: { ...env, NODE: process.execPath } });
  onTestFinished(() => terminal.kill());
  const ended = once(terminal, 'close');
  let shown = '';
  terminal.stdout.on('data', (chunk) => (shown += chunk));
  await eventually(() => expect(shown).toContain('Code: '));
  terminal.stdin.write('424242\n');
  await ended;
  expect(api.seen[0].headers.authorization).toBe('Bearer 424242');
});

test('HTTPS_PROXY leads to a server that has no other route', async () => {
  const { api, explain, port } = await setUp({ server: () => 'https://api.cluster.test' });
  const proxy = createHttpServer().on('connect', (_request, socket) => {
    const upstream = connect(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    socket
      .on('error', () => {})
      .pipe(upstream.on('error', () => {}))
      .pipe(socket);
  });
  expect(await explain({ HTTPS_PROXY: `http://127.0.0.1:${await listening(proxy)}` })).toMatchObject(NOT_FOUND);
  expect(api.seen).toMatchObject([{ url: POD_PATH, headers: { host: 'api.cluster.test' } }]);
});

test('a lost server, a failed login and a wrong context are one line each', async () => {
  const lost = await setUp();
  lost.api.answer = (response) => response.destroy();
  const failing = await setUp({ ...withLogin('Never'), files: { login: '#!/bin/sh\nexit 1\n' } });
  const line = (code, pattern) => ({ code, stderr: expect.stringMatching(new RegExp(`^error: .*${pattern}.*\n$`)) });
  expect(await lost.explain()).toMatchObject(line(3, 'cannot reach the cluster at https://127.0.0.1'));
  expect(await failing.explain()).toMatchObject(line(3, 'login failed with exit code 1'));
  expect(await lost.explain({}, '--context', 'other')).toMatchObject(line(2, 'no context "other"'));
});

test('a signal ends the proxy too', async () => {
  const { api, env } = await setUp();
  api.answer = () => {};
  const command = spawn(process.execPath, ['dist/podtls.cjs', 'explain', 'web'], { env });
  await eventually(() => expect(api.seen).toHaveLength(1));
  command.kill('SIGTERM');
  expect(await once(command, 'close')).toEqual([143, null]);
  await eventually(() => expect(api.seen[0].socket.destroyed).toBe(true));
  expect(readdirSync(env.TMPDIR)).toEqual([]);
});
