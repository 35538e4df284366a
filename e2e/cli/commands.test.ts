// Takes about 40 s.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { commandSamples, expectSample } from '../../test/support/manual-samples.ts';
import { READS_ONCE } from '../health/support/workloads.ts';
import { expectStrangerRefused, HELLO } from '../support/example-clients.ts';
import {
  busyboxImage,
  defer,
  deployment,
  eventually,
  isReady,
  nodeImage,
  pod,
  run,
  service,
  sharedCluster,
} from '../support/index.ts';
import { healthOf } from '../support/verdict.ts';

async function podtls(args: string[], input?: string) {
  const outcome = await (await sharedCluster()).attempt([process.execPath, 'dist/podtls.cjs', ...args], { input });
  return { ...outcome, json: () => JSON.parse(outcome.stdout || outcome.stderr) };
}

const unique = (prefix: string) => `${prefix}-${randomBytes(4).toString('hex')}`;

test.concurrent('what inject prints runs, and explain tells its names, expiry and missing rights', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace();
  const manifests = [service('web', 443), deployment(pod({ name: 'web', image: await cluster.load(busyboxImage()) }))];
  const injected = await podtls(['inject', '-f', '-'], manifests.map((each) => stringify(each)).join('---\n'));
  await cluster.exec(['kubectl', 'apply', '-n', ns.name, '-f', '-'], { input: injected.stdout });
  const running = await eventually(
    async () => (await ns.list('Pod')).find(isReady) ?? Promise.reject(new Error('no ready pod')),
  );
  const { name } = running.metadata;
  expect(running.spec.initContainers.map((each) => each.name)).toEqual(['podtls']);

  // The expiry comes from the verdict, which is stored a moment after the pod is Ready.
  await eventually(async () => expect(healthOf(await ns.get('Pod', name))?.status).toBe('True'));
  const explained = await podtls(['explain', `pod/${name}`, '-n', ns.name, '-o', 'json']);
  expect(explained.json()).toMatchObject({ state: 'Ready', problems: [], notes: [], missingRights: [] });
  expect(explained.code).toBe(0);
  const [credential] = explained.json().credentials;
  const input = await ns.readFile(name, '/var/run/podtls/tls.crt');
  const text = await run(['openssl', 'x509', '-noout', '-enddate', '-ext', 'subjectAltName'], { input });
  expect(Date.parse(credential.expiresAt)).toBe(Date.parse(/notAfter=(.*)/.exec(text)?.[1] ?? ''));
  const dnsNames = credential.names.filter(({ type }) => type === 'dns').map(({ value }) => value);
  expect(dnsNames.sort()).toEqual([...text.matchAll(/DNS:([^,\s]+)/g)].map((match) => match[1]).sort());
  expect(credential.names).toContainEqual({ type: 'ip', value: running.status.podIP, origin: "the pod's IP" });

  await ns.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { name: 'viewer' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'User', name: 'viewer' }],
  });
  const limited = await eventually(async () => {
    const outcome = await podtls(['--as', 'viewer', 'explain', name, '-n', ns.name]);
    expect(outcome).toMatchObject({ code: 0, stderr: '' });
    return outcome.stdout;
  });
  expect(limited).toMatch(new RegExp(`web.${ns.name}.svc +Service web`));
  expect(limited).toMatch(/you may not\n.*get credentialclasses/s);
});

test.concurrent('explain shows a wait only until the app has started', async () => {
  const ns = await (await sharedCluster()).namespace();
  await ns.createPod({ name: 'web', annotations: { 'podtls.io/names': 'pod,service=web' } });
  const shown = async () =>
    (await podtls(['explain', 'web', '-n', ns.name, '-o', 'json'])).json().events.map(({ reason }) => reason);
  await eventually(async () => expect(await shown()).toContain('WaitingForService'), { interval: 1000 });
  await ns.create(service('web', 443));
  await ns.ready('web');
  await eventually(async () => expect(await shown()).toEqual([]), { interval: 1000 });
});

test.concurrent('explain and status tell a refused name, a refused workload and a late label', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ injection: false });
  const early = await ns.createPod({ name: 'early', spec: { nodeSelector: { nowhere: 'true' } } });
  const unlabelled = await podtls(['explain', 'early', '-n', ns.name]);
  expect(unlabelled.code).toBe(1);
  expect(unlabelled.stdout).toContain(`namespace ${ns.name} podtls.io/injection=enabled`);

  await cluster.patch('Namespace', ns.name, { metadata: { labels: { 'podtls.io/injection': 'enabled' } } });
  await ns.trust();
  await ns.createPod({ name: 'greedy', annotations: { 'podtls.io/names': 'pod,dns=bank.example.com' } });
  await ns.create(
    deployment(
      pod({ name: 'typo', image: early.spec.containers[0].image, annotations: { 'podtls.io/lifetme': '1h' } }),
    ),
  );
  await eventually(async () => {
    expect((await ns.events('greedy')).map(({ reason }) => reason)).toContain('NameNotAllowed');
    expect((await ns.get('Pod', 'greedy')).status.initContainerStatuses[0].state.running).toBeDefined();
    expect(await ns.list('Event', { fieldSelector: 'reason=FailedCreate' })).not.toEqual([]);
  });
  expect((await podtls(['explain', 'greedy', '-n', ns.name, '-o', 'json'])).json()).toMatchObject({
    state: 'Refused',
    problems: [{ reason: 'NameNotAllowed', message: expect.stringContaining('spec.allow.names') }],
  });

  const status = await podtls(['status', '-n', ns.name, '-o', 'json']);
  expect(status.json()).toMatchObject({
    components: [{ name: 'podtls-webhook' }, { name: 'podtls-issuer' }],
    classes: expect.arrayContaining([expect.objectContaining({ name: 'default', ready: true, source: 'managedCA' })]),
    waitingPods: [{ name: 'greedy', message: expect.stringContaining('spec.allow.names') }],
    podsWithoutSidecar: [{ name: 'early', reason: 'CreatedBeforeOptIn' }],
    refusedWorkloads: [{ message: expect.stringMatching(/^annotation podtls.io\/lifetme is unknown/) }],
  });
  expect(status.code).toBe(1);
});

test.concurrent("list, explain and status print the reference's samples for a pod with a wrong hook", async () => {
  const ns = await (await sharedCluster()).namespace();
  const wrongHook = { 'podtls.io/reload': 'http://127.0.0.1:8080/reload', 'podtls.io/verify-grace': '2s' };
  const plainServer = ['httpd', '-f', '-p', '127.0.0.1:8080'];
  await Promise.all([
    ns.startPod({ name: 'cache-0', command: READS_ONCE, annotations: wrongHook }),
    ns.startPod({ name: 'web-0', command: plainServer, annotations: { 'podtls.io/proxy': '8443:8080' } }),
  ]);
  await eventually(async () => expect(await ns.logs('cache-0')).toContain('BEGIN CERTIFICATE'));
  await ns.kubectl('annotate', 'pod', 'cache-0', 'podtls.io/renew=now');

  const { list, explain, status } = commandSamples();
  for (const { args, output } of [list, explain, status]) {
    const print = async () => (await podtls(args.map((each) => (each === 'shop' ? ns.name : each)))).stdout;
    await eventually(async () => expectSample(output, (await print()).replaceAll(ns.name, 'shop')), { interval: 1000 });
  }
});

test.concurrent('ca rotate stages a root, and --distrust drops the old one', async () => {
  const cluster = await sharedCluster();
  const name = unique('rotate');
  const spec = { namespaceSelector: { matchLabels: { nobody: 'true' } }, source: { managedCA: {} } };
  await cluster.create({ apiVersion: 'podtls.io/v1alpha1', kind: 'CredentialClass', metadata: { name }, spec });
  defer(() => cluster.delete('CredentialClass', name));
  const roots = async () => (await cluster.get('CredentialClass', name)).status.ca.roots;
  const [old] = await eventually(roots);

  const started = (await podtls(['ca', 'rotate', name, '--timeout', '2m', '-o', 'json'])).json();
  expect(started).toMatchObject({ result: 'Started', roots: [{ id: old.id, role: 'signing' }, { role: 'next' }] });
  expect(await podtls(['ca', 'rotate', name, '--timeout', '2m', '--distrust', old.id])).toMatchObject({
    code: 0,
    stderr: '',
  });
  await eventually(async () => expect(await roots()).toMatchObject([{ id: started.roots[1].id, role: 'signing' }]));
});

test.concurrent("an app written for autocert keeps its paths, and accepts a client of the old root's", async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace();
  const folder = mkdtempSync(join(tmpdir(), 'podtls-autocert-'));
  defer(async () => rmSync(folder, { recursive: true }));
  const file = (name: string) => join(folder, name);
  const certificate = (name: string, ...more: string[]) =>
    run([
      ...'openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'.split(' '),
      ...['-subj', `/CN=${name}`, '-keyout', file(`${name}.key`), '-out', file(name), ...more],
    ]);
  await certificate('root');
  const name = `subjectAltName=DNS:old-client.${ns.name}.svc.cluster.local`;
  await certificate('old-client', '-CA', file('root'), '-CAkey', file('root.key'), '-addext', name);

  const credentialClass = parse(readFileSync('examples/autocert/class.yaml', 'utf8'));
  const [{ configMapName, key }] = credentialClass.spec.additionalTrust;
  const data = { [key]: readFileSync(file('root'), 'utf8') };
  await cluster.apply({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'podtls', name: configMapName },
    data,
  });
  defer(() => cluster.in('podtls').delete('ConfigMap', configMapName));
  await cluster.apply(credentialClass);
  defer(() => cluster.delete('CredentialClass', credentialClass.metadata.name));
  const [hello, app] = parseAllDocuments(readFileSync('examples/autocert/app.yaml', 'utf8')).map((each) => each.toJS());
  Object.assign(app.spec.template.spec.containers[0], {
    image: await cluster.load(nodeImage()),
    imagePullPolicy: 'Never',
  });
  const { clusterIP } = (await ns.create(hello)).spec;
  await ns.create(app);

  const ca = await ns.trust(`class.${credentialClass.metadata.name}.crt`);
  const client = {
    ca,
    cert: readFileSync(file('old-client'), 'utf8'),
    key: readFileSync(file('old-client.key'), 'utf8'),
  };
  const reply = await eventually(() => cluster.network.request(`https://${clusterIP}:8443/`, client));
  expect(reply.text).toBe('Hello, old-client\n');
  await expectStrangerRefused(ns, credentialClass.metadata.name, { ...HELLO, refusal: /error: 403/ }, [clusterIP]);

  const both = ns.createPod({ name: 'both', annotations: { 'autocert.step.sm/name': 'both' } });
  await expect(both).rejects.toThrow(/both autocert.step.sm\/name and podtls.io\/inject/);
});

test.concurrent('inject reads values, merge keys and repeated keys as kubectl does', async () => {
  const input = `apiVersion: v1
kind: ConfigMap
metadata: {name: a, labels: {a: b}}
values: [0644, 0o17, 0x1F, -0b11, 1_000, 08, +1, 1., .5, 1.10, 1e3, yes, Off, y, ~, 2024-01-02, 1:30, !!str 5]
b: &b {k: 1, j: 1}
c: &c {k: 2, z: 2}
before: {k: 0, <<: *b}
after: {<<: *b, k: 0}
list: {<<: [*b, *c]}
repeated: {a: 1, a: 2}
`;
  const cluster = await sharedCluster();
  const theirs = await cluster.exec('kubectl label --local --overwrite -f - a=b -o json'.split(' '), { input });
  expect((await podtls(['inject', '-f', '-', '-o', 'json'], input)).json()).toEqual(JSON.parse(theirs));
});
