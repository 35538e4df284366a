// Takes about 350 s.
/** Editors do their worst in their own namespaces, while pods of another live on 15 s certificates. */
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { podsOf } from '../support/disrupt.ts';
import { editorOf } from '../support/editor.ts';
import {
  busyboxImage,
  callIssuer,
  dedicatedCluster,
  eventually,
  installPodtls,
  PODTLS_NAMESPACE,
  pod,
} from '../support/index.ts';
import { classManifest, warningOn } from '../support/names.ts';
import { peakMemoryOf } from '../support/peak-memory.ts';
import { startWitnesses } from '../support/witness.ts';

const SLOWLY = { timeout: 200_000, interval: 1000 };
const SHORT = { 'podtls.io/class': 'short', 'podtls.io/on-trust-change': 'watched' };
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const keyed = (count, prefix, value) =>
  Object.fromEntries(many(count, (index) => [prefix + index.toString(36), value]));
const credentials = (options) =>
  Object.fromEntries(
    many(8, (n) =>
      Object.entries(options(n)).map(([key, value]) => [`${n ? `c${n}.` : ''}podtls.io/${key}`, value]),
    ).flat(),
  );
const LISTENERS = { group: 'listeners.stackable.tech', plural: 'podlisteners' };

let cluster;
let image;
let quiet;
let noisy;
let editor;
let witnesses;

const podtls = (...args) => cluster.attempt([process.execPath, 'dist/podtls.cjs', ...args]);
const request = (fields) => ({
  request: { credential: 'default', class: 'default', names: [], ...fields },
  podIPs: [],
});

async function inTurn(count, act) {
  for (let index = 0; index < count; index++) await act(index);
}

/** Recording who owns each label can take the API server longer than it allows a request. `[{}]` turns that off. */
const label = (kind, name, labels) => editor.patch(kind, name, { metadata: { labels, managedFields: [{}] } });

async function tokenOf(name) {
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid: (await editor.get('Pod', name)).metadata.uid };
  const path = `/api/v1/namespaces/${noisy.name}/serviceaccounts/default/token`;
  return (await editor.call('POST', path, { spec: { audiences: ['podtls.io/issuer'], boundObjectRef } })).status.token;
}

async function apiRequests(resource, verb) {
  const lines = (await cluster.call('GET', '/metrics')).split('\n');
  return lines
    .filter(
      (line) =>
        line.startsWith('apiserver_request_total') && line.includes(`"${resource}"`) && line.includes(`"${verb}"`),
    )
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

async function expectBoundedMemory() {
  const [issuer, webhook] = [await peakMemoryOf(cluster, 'issuer'), await peakMemoryOf(cluster, 'webhook')];
  console.log(`peaks: issuer ${issuer} MiB, webhook ${webhook} MiB`);
  expect(issuer).toBeLessThan(512);
  expect(webhook).toBeLessThan(288);
}

/** The old replicas' peaks are read first. */
async function restartIssuers() {
  await expectBoundedMemory();
  const old = (await podsOf(cluster, 'issuer')).map(({ metadata }) => metadata.uid);
  await cluster.kubectl('-n', PODTLS_NAMESPACE, 'rollout', 'restart', 'deployment/podtls-issuer');
  await eventually(
    async () => !(await podsOf(cluster, 'issuer')).some(({ metadata }) => old.includes(metadata.uid)),
    SLOWLY,
  );
}

async function newPodStarts(ns, name, annotations = SHORT) {
  await ns.createPod({ name, annotations });
  await ns.ready(name, SLOWLY);
  await ns.delete('Pod', name);
}

beforeAll(async () => {
  cluster = await dedicatedCluster({ install: false });
  noisy = await cluster.namespace({ name: 'noisy', waitForTrust: false });
  const { group, plural } = LISTENERS;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await cluster.create({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'PodListeners', plural },
      versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
    },
  });
  await cluster.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name: plural, labels: { 'rbac.authorization.k8s.io/aggregate-to-edit': 'true' } },
    rules: [{ apiGroups: [group], resources: [plural], verbs: ['create'] }],
  });
  await installPodtls(cluster, { values: { hosts: { enabled: true }, secretSource: { namespaces: [noisy.name] } } });
  for (const [name, spec] of Object.entries({
    short: { lifetime: { default: '15s', max: '15s' } },
    fleet: { allow: { names: ['hosts'], dnsPatterns: ['**.example.com'] } },
    bought: { source: { secret: {} } },
  }))
    await cluster.create(classManifest({ namespaceSelector: {}, source: { managedCA: {} }, ...spec }, name));

  image = await cluster.load(busyboxImage());
  editor = await editorOf(noisy);
  quiet = await cluster.namespace({ prefix: 'quiet' });
  await eventually(() => quiet.create(pod({ image }), { dryRun: 'All' }));
  await inTurn(10, (n) =>
    editor.create(pod({ name: `labelled-${n}`, image, annotations: credentials(() => ({ class: 'default' })) })),
  );
  await editor.create(pod({ name: 'caller', image }));
  await inTurn(10, (n) => noisy.ready(`labelled-${n}`, SLOWLY));
  await noisy.ready('caller', SLOWLY);
  witnesses = await startWitnesses(
    quiet,
    ['a', 'b'].map((name) => ({ name, annotations: SHORT })),
  );
});

// Each witness verifies the other ten times a second, so an expired certificate is a failed handshake.
afterEach(async () => {
  for (const witness of witnesses) {
    const report = await witness.report();
    expect(report).toMatchObject({ failures: [], badFiles: [] });
    expect(report.lastHandshakeAt).toBeGreaterThan(Date.now() - 10_000);
  }
  await expectBoundedMemory();
});

test('under every kind of noise at once, and a restart of the issuers, pods start and a rotation completes', {
  timeout: 480_000,
}, async ({ onTestFinished }) => {
  const reviewsBefore = await apiRequests('tokenreviews', 'POST');
  const outsider = await editorOf(await cluster.namespace({ prefix: 'outside', injection: false }));
  const gated = {
    image,
    inject: false,
    labels: { 'podtls.io/injected': 'true' },
    command: ['<'.repeat(1_300_000)],
    spec: { schedulingGates: [{ name: 'never' }] },
  };
  await inTurn(75, (n) => outsider.create(pod({ name: `gated-${n}`, ...gated })));
  const labels = keyed(100_000, 'l', '');
  await inTurn(10, (n) => label('Pod', `labelled-${n}`, labels));
  await editor.patch('ConfigMap', 'podtls-trust', {
    metadata: { labels: keyed(11_000, 'l'.repeat(59), 'v'.repeat(63)), annotations: { a: 'x'.repeat(100_000) } },
  });

  const frozen = await cluster.namespace({ prefix: 'frozen' });
  await (await editorOf(frozen)).patch('ConfigMap', 'podtls-trust', {
    immutable: true,
    data: { 'issuer-ca.crt': await frozen.trust() },
  });

  const hosts = { ...keyed(4999, 'h', 'dns=a.example.com, dns=b.example.com'), zz: 'dsn=typo.example.com' };
  await editor.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'typo' }, data: hosts });
  const token = await tokenOf('caller');
  const ca = await quiet.trust('issuer-ca.crt');
  const call = async (route, body, bearer = token) =>
    (await callIssuer(quiet, route, { ca, token: bearer, body })).body.code;
  const crowded = pod({
    image,
    annotations: credentials((n) => ({ 'mount-path': `/${n}`.padEnd(1000, 'x') })),
    spec: { containers: many(5000, (n) => ({ name: `c${n}`, image: 'a' })) },
  });

  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  async function repeat(pauseMs, act) {
    const answers = new Set();
    for (let round = 0; round < 2000 && !stop.signal.aborted; round++) {
      answers.add(await act(round).catch(String));
      await sleep(pauseMs);
    }
    return [...answers].join('\n');
  }
  const noise = Promise.all([
    repeat(2000, () => editor.create(crowded, { dryRun: 'All' })),
    repeat(250, () => call('/v1/offer', request({ class: 'fleet', hosts: 'typo' }))),
    repeat(0, (round) => call('/v1/offer', request({}), `${token.slice(0, -8)}${`${round}`.padStart(7, 'A')}A`)),
    repeat(1000, (round) => call('/v1/served', { credential: 'none', port: round + 1, stale: true })),
  ]);

  const caStatus = async () => (await cluster.get('CredentialClass', 'short')).status.ca;
  const [{ id: oldRoot }] = (await caStatus()).roots;
  await cluster.patch('CredentialClass', 'short', { metadata: { annotations: { 'podtls.io/rotate': 'now' } } });
  await newPodStarts(quiet, 'before');
  await restartIssuers();
  await Promise.all([newPodStarts(quiet, 'after'), newPodStarts(frozen, 'after', {})]);
  await eventually(async () => {
    const { stage, roots } = await caStatus();
    expect([stage, roots.find(({ role }) => role === 'signing').id]).toEqual([
      'Steady',
      expect.not.stringContaining(oldRoot),
    ]);
  }, SLOWLY);

  stop.abort();
  const [admissions, lists, tokens, reports] = await noise;
  expect(admissions).toMatch(/denied the request: podtls admits pods of up to/);
  expect(admissions).not.toContain('[object Object]');
  expect([lists, tokens, reports]).toEqual(
    ['HostsInvalid', 'TokenInvalid', 'MalformedRequest'].map((code) => expect.stringContaining(code)),
  );
  expect(await apiRequests('tokenreviews', 'POST')).toBe(reviewsBefore);
  expect((await witnesses[0].report()).peerIssuers).toHaveLength(2);
  expect(await podtls('status', '-n', quiet.name)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/class short: .*noisy/),
  });
});

test('with all else that an editor can write at its largest, the issuers restart and pods start', {
  timeout: 900_000,
}, async () => {
  const create = (kind, name, fields, apiVersion = 'v1') =>
    editor.create({ apiVersion, kind, ...fields, metadata: { name, ...fields.metadata } });
  const headless = (selector) => ({ spec: { clusterIP: 'None', selector } });
  const big = keyed(60_000, 'l', '');
  await inTurn(10, (n) => create('Service', `wide-${n}`, headless(big)));
  await inTurn(300, (n) => create('Service', `narrow-${n}`, headless({ [`m${n}`]: '' })));
  await inTurn(10, async (n) => {
    await create('ServiceAccount', `account-${n}`, {});
    await label('ServiceAccount', `account-${n}`, big);
  });
  const listeners = {
    spec: { listeners: keyed(20_000, 'v', { scope: 'Cluster', ingressAddresses: [{ address: '<' }] }) },
  };
  await inTurn(12, (n) => create('PodListeners', `pod-${n}`, listeners, `${LISTENERS.group}/v1alpha1`));

  const root = await quiet.trust();
  const secret = { 'tls.crt': root.repeat(1_000_000 / root.length), 'tls.key': 'none' };
  const labels = (n) => ({ 'podtls.io/class': 'bought', 'podtls.io/pod': n ? 'other' : 'buyer' });
  await inTurn(30, (n) => create('Secret', `secret-${n}`, { metadata: { labels: labels(n) }, stringData: secret }));
  await editor.create(
    pod({ name: 'buyer', image, annotations: { 'podtls.io/class': 'bought', 'podtls.io/names': 'pod' } }),
  );
  expect(await warningOn(noisy, 'buyer', 'SecretInvalid')).toContain('more than 300 certificates');

  const involvedObject = { kind: 'Pod', namespace: noisy.name, name: 'caller' };
  await inTurn(10, (n) =>
    create('Event', `event-${n}`, { involvedObject, type: 'Warning', message: '<'.repeat(1_300_000) }),
  );

  const token = await tokenOf('caller');
  const ca = await quiet.trust('issuer-ca.crt');
  const names = many(8, (n) => `dns=h${n}.example.com`).join();
  await inTurn(26, (n) => create('ConfigMap', `hosts-${n}`, { data: keyed(5000, 'h', names) }));
  await restartIssuers();
  const [{ status }] = await podsOf(cluster, 'issuer');
  const answers = [];
  await inTurn(26, async (n) => {
    const body = { ...request({ class: 'fleet', hosts: `hosts-${n}` }), waitSeconds: 20 };
    answers.push((await callIssuer(quiet, '/v1/offer', { ca, token, body, address: status.podIP })).status);
  });
  expect(answers).toEqual([...Array(25).fill(200), 503]);

  // An editor cannot write a pod's status. Each of these changes sends the whole pod to each issuer all the same.
  await Promise.all([
    inTurn(15, (n) => label('Pod', `labelled-${n % 10}`, { churn: `${n}` })),
    newPodStarts(quiet, 'later'),
  ]);
  const { code, stdout } = await podtls('status');
  expect([code, stdout]).toEqual([1, expect.stringMatching(/NamespaceOverQuota .* secrets of namespace noisy/)]);
});
