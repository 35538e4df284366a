/** A stand-in for the API server's HTTP, over the rig's cluster in memory. */
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { connectDirectly, contextNames } from '../../cli/cluster/kubeconfig.ts';
import { messagesOf, run } from '../../cli/run.ts';
import { openssl } from '../support/openssl.ts';

const SELF_SIGNED =
  'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=api -addext subjectAltName=IP:127.0.0.1';
const PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/([^/]+)\/)?([^/]+)(?:\/([^/]+))?$/;

/** Only `key` and `key=value`. */
function isSelected({ metadata: { labels = {} } }, selector) {
  return selector
    .split(',')
    .filter(Boolean)
    .map((term) => term.split('='))
    .every(([key, value]) => (value ? labels[key] === value : key in labels));
}

/** In a concurrent test, pass the `onTestFinished` of its context as `cleanUp`. */
export async function serveApi(cluster, cleanUp = onTestFinished) {
  const pem = openssl(SELF_SIGNED.split(' '));
  const api = {
    /** Plurals that get a 403. */
    forbidden: [],
    /** Every body that was sent. */
    sent: [],
    /** Runs the command in this process, since a start of the built one costs more than most tests. */
    async run(...args) {
      const environment = { KUBECONFIG: `/nonexistent:${kubeconfig}:${kubeconfig}` };
      const printed = [];
      const outcome = await run(args, {
        name: 'podtls',
        connect: (flags) => connectDirectly(flags, environment),
        contexts: (flags) => contextNames(flags, environment),
        say: (line) => printed.push(`${line}\n`),
        write: async (text) => void printed.push(text),
      });
      return {
        code: outcome.exitCode,
        stdout: `${printed.join('')}${outcome.stdout ?? ''}`,
        stderr: messagesOf(outcome),
      };
    },
    json: async (...args) => {
      const { stdout, stderr } = await api.run(...args, '-o', 'json');
      return stdout ? JSON.parse(stdout) : stderr;
    },
    close: () => server.close(),
  };

  async function answer(request) {
    const { pathname, searchParams } = new URL(request.url, 'https://api');
    const [, namespace, plural, name] = PATH.exec(pathname);
    if (api.forbidden.includes(plural)) return [403, { message: `${plural} is forbidden` }];
    if (!name) {
      // One object a page.
      const start = Number(searchParams.get('continue'));
      const items = cluster
        .list({ plural }, { namespace })
        .filter((each) => isSelected(each, searchParams.get('labelSelector') ?? ''))
        .slice(start);
      return [200, { items: items.slice(0, 1), metadata: { continue: items.length > 1 ? `${start + 1}` : '' } }];
    }
    const patch = request.method === 'PATCH' && (await json(request));
    const [object] = cluster.list({ plural }, { namespace, name });
    if (!object) return [404, { message: 'not found' }];
    if (patch) {
      object.metadata.annotations = { ...object.metadata.annotations, ...patch.metadata.annotations };
      cluster.put({ plural }, object);
    }
    return [200, request.headers.accept.includes('PartialObjectMetadata') ? { metadata: object.metadata } : object];
  }

  const server = createServer({ key: pem, cert: pem }, async (request, response) => {
    const [status, body] = await answer(request);
    api.sent.push(typeof body === 'string' ? body : JSON.stringify(body));
    response.writeHead(status, { 'content-type': 'application/json' }).end(api.sent.at(-1));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const folder = mkdtempSync(join(tmpdir(), 'podtls-cli-'));
  const kubeconfig = join(folder, 'config');
  const address = { server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority-data': btoa(pem) };
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      apiVersion: 'v1',
      clusters: [{ name: 'test', cluster: address }],
      users: [{ name: 'test', user: { token: 'test' } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace: 'shop' } }],
      'current-context': 'test',
    }),
  );
  cleanUp(() => {
    server.close();
    rmSync(folder, { recursive: true });
  });
  return api;
}
