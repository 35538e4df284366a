/** What one namespace does costs another nothing. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Connections } from '../../../issuer/api/connections.ts';
import { CERTIFICATE_REQUESTS, EVENTS, PODS, SERVICES } from '../../../kube/resources.ts';
import { installedCluster } from '../../../rig/local-podtls.ts';
import { ASK, AUDIENCE, metric, podWithIPs, recordCalls, withSilentWatches } from '../../support/calls.ts';
import { opensslCsr } from '../../support/csr.ts';
import { eventually, NAMESPACE, startRig } from '../../support/rig.ts';

const NOISY = { namespace: 'noisy' };
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const labels = (count) => Object.fromEntries(many(count, (index) => [`l${index}`, '']));

async function setUp(options = {}) {
  const rig = await startRig(options);
  rig.putNamespace(NOISY.namespace);
  return rig;
}

function change(rig, name, metadata) {
  const [stored] = rig.cluster.list(PODS, { name });
  return rig.cluster.put(PODS, { ...stored, metadata: { ...stored.metadata, ...metadata(stored.metadata) } });
}

test('a pod with 100,000 labels still follows the Services that select it', async () => {
  const rig = await setUp();
  const pod = await rig.startPod();
  change(rig, 'web', (metadata) => ({ labels: { ...labels(100_000), ...metadata.labels } }));
  rig.putService('late', { selector: { l99999: '', app: 'web' } });
  rig.putService('other', { selector: { l100000: '' } });
  await eventually(() => expect(pod.certificate().subjectAltName).toContain('late.shop.svc'));
  expect(pod.certificate().subjectAltName).not.toContain('other');
});

test("a namespace's objects past its quota are left out and reported, and others' are not", async () => {
  const rig = await setUp();
  const selector = Object.fromEntries(many(64, (index) => [`${'k'.repeat(300)}${index}`, 'v'.repeat(63)]));
  for (const name of many(500, (index) => `s${index}`))
    rig.cluster.put(SERVICES, { metadata: { ...NOISY, name }, spec: { selector } });
  rig.putService('web');
  expect((await rig.startPod()).certificate().subjectAltName).toContain('web.shop.svc');

  const noisy = await podWithIPs(rig, 'noisy', NOISY);
  const ask = async (name) =>
    (await rig.call('/v1/offer', noisy, { ...ASK, request: { ...ASK.request, names: [`service=${name}`] } })).status;
  expect([await ask('s0'), await ask('s499')]).toEqual([200, 409]);
  await eventually(() =>
    expect(rig.events('podtls-issuer')).toMatchObject([
      { message: expect.stringMatching(/NamespaceOverQuota.*services of namespace noisy/) },
    ]),
  );
});

test('the issuer serves pods although their list has not ended', async () => {
  const cluster = installedCluster();
  withSilentWatches(cluster).add('pods');
  const rig = await setUp({ cluster });
  expect((await rig.startPod()).certificate().subjectAltName).toContain('10.0.0.7');
});

test('a namespace that holds every poll gives places up to another, and renewals need none', async () => {
  const rig = await setUp({ settings: { maxPolls: 4 } });
  const noisy = await podWithIPs(rig, 'noisy', NOISY);
  const { version } = (await rig.call('/v1/offer', noisy, { ...ASK, waitSeconds: 10 })).body;
  const answers = [];
  for (let polls = 0; polls < 4; polls++)
    void rig
      .call('/v1/offer', noisy, { ...ASK, known: version, waitSeconds: 60 })
      .then(({ body }) => answers.push(body.code));
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(4));
  expect((await rig.call('/v1/offer', noisy, ASK)).body.code).toBe('Overloaded');
  expect((await rig.call('/v1/offer', noisy, { ...ASK, renewal: true })).status).toBe(200);

  const pod = await rig.startPod();
  rig.putService('web');
  await eventually(() => expect(pod.certificate().subjectAltName).toContain('web.shop.svc'));
  expect(answers).toEqual(['Overloaded']);
});

test('past the limit of connections, the namespace or the address that holds most loses its oldest', async () => {
  const server = createServer();
  const connections = new Connections(server, 3);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const opened = new Map();
  onTestFinished(() => {
    server.close();
    for (const socket of opened.values()) socket.destroy();
  });
  for (const name of ['quiet', 'noisy 1', 'noisy 2', 'noisy 3', 'noisy 4', '? 1', '? 2', '? 3', '? 4']) {
    connect(server.address().port, '127.0.0.1').on('error', () => {});
    const [socket] = await once(server, 'connection');
    opened.set(name, socket);
    if (!name.startsWith('?')) connections.belongsTo(socket, name.split(' ')[0]);
  }
  expect([...opened.keys()].filter((name) => opened.get(name).destroyed)).toEqual(['noisy 1', 'noisy 2', '? 1']);
});

test("reads that hang for one namespace's pods take two of the API calls, and no other pod's", async () => {
  const rig = await setUp();
  const { cluster } = rig;
  const unlabelled = async (name, manifest) => {
    const pod = await podWithIPs(rig, name, manifest);
    change(rig, name, () => ({ labels: {} }));
    return pod;
  };
  const [noisy, quiet] = [await unlabelled('noisy', NOISY), await unlabelled('quiet')];
  let hanging = 0;
  let resume;
  const resumed = new Promise((resolve) => {
    resume = resolve;
  });
  cluster.intercept('get', async (proceed, _resource, ref) => {
    if (ref.namespace === NOISY.namespace && ++hanging) await resumed;
    return proceed();
  });
  const flood = Promise.all(many(15, () => rig.call('/v1/offer', noisy, ASK)));
  await eventually(async () => expect(await metric(rig, 'podtls_held_polls')).toBe(15));
  expect((await rig.call('/v1/offer', quiet, ASK)).status).toBe(200);
  expect(hanging).toBe(2);
  resume();
  await flood;
});

test('one namespace has at most 100 requests at an external signer', async () => {
  const rig = await setUp({ settings: { certManager: true, perPod: { burst: 1000, perSecond: 1000 } } });
  rig.putClass('default', { source: { certManager: { issuerRef: { name: 'corp' } } } });
  async function caller(name, manifest) {
    const pod = await podWithIPs(rig, name, manifest);
    const { subjects } = await eventually(async () => ({
      subjects: (await rig.call('/v1/offer', pod, ASK)).body.grant.subjects,
    }));
    const csrs = [{ csr: opensslCsr(subjects[0]) }];
    return () => void rig.call('/v1/credential', pod, { ...ASK, csrs }).catch(() => {});
  }
  const [noisy, quiet] = [await caller('noisy', NOISY), await caller('quiet')];
  const requestsOf = (namespace) =>
    rig.cluster
      .list(CERTIFICATE_REQUESTS)
      .filter(({ metadata }) => JSON.stringify(metadata.annotations).includes(namespace));
  many(130, noisy);
  await eventually(() => expect(requestsOf('noisy')).toHaveLength(100));
  quiet();
  await eventually(() => expect(requestsOf(NAMESPACE)).toHaveLength(1));
  expect(requestsOf('noisy')).toHaveLength(100);
});

test('reports for a credential that the pod lacks cost no API call', async () => {
  const rig = await setUp();
  const pod = await podWithIPs(rig);
  const calls = recordCalls(rig.cluster, 'create', 'delete');
  const answers = await Promise.all(
    many(50, (port) => rig.call('/v1/served', pod, { credential: 'other', port: port + 1, stale: true })),
  );
  expect(new Set(answers.map(({ body }) => body.code))).toEqual(new Set(['MalformedRequest']));
  expect(calls.filter(([, resource]) => resource === EVENTS)).toEqual([]);
});

test.for([
  [60, 'False'],
  [59, 'Unknown'],
])('an app that flaps %i times costs few API calls, and ends as %s', async ([flaps, status]) => {
  const rig = await setUp();
  const { pod } = await podWithIPs(rig);
  const token = rig.cluster.tokenFor(pod, AUDIENCE);
  const calls = recordCalls(rig.cluster, 'patchStatus');
  const started = rig.clock.now();
  for (let flap = 1; flap <= flaps; flap++) {
    const answer = await rig.call('/v1/served', token, { credential: 'default', port: 1, stale: flap % 2 === 0 });
    expect(answer.status).toBe(204);
  }
  const settled = rig.clock.now() + 4000;
  await rig.clock.advanceUntil(() => rig.clock.now() > settled);
  await rig.clock.advanceUntil(() => expect(rig.cluster.list(PODS)[0].status.conditions).toMatchObject([{ status }]));
  expect(calls.length).toBeLessThanOrEqual(10 + (rig.clock.now() - started) / 2000);
});
