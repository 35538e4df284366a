import { expect, test } from 'vitest';
import { RenewalProgress } from '../../cli/renew/progress.ts';
import { PODS } from '../../kube/resources.ts';
import { sidecarConfigOf } from '../../shared/contract/injected-pod.ts';
import { startHook } from '../sidecar/app/app.ts';
import { startClass } from '../support/running-pods.ts';
import { serveApi } from './stand-in-api.ts';
import { certificate, storedPods } from './stored-pods.ts';

async function startWithHook(cleanUp) {
  const world = await startClass(cleanUp);
  const hook = await startHook(cleanUp, () => hook.status === 200 && pod.read('tls.key'));
  const pod = await world.startPod('web', { reload: hook.url, 'verify-grace': '2s' }, { reads: ['tls.key'] });
  return { ...world, hook, pod, api: await serveApi(world.rig.cluster, cleanUp) };
}

test.concurrent('renew --wait prints each step, and ends when the app has the new certificate', async ({
  onTestFinished,
}) => {
  const { api, pod } = await startWithHook(onTestFinished);
  const before = pod.certificate().serialNumber;
  const { code, stdout, stderr } = await api.run('renew', 'web', '--wait');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.match(/(?<=^pod\/web )\w+/gm)).toEqual(['renewal', 'issued', 'written', 'reloaded', 'read']);
  expect(stdout).toContain(`serial ${pod.certificate().serialNumber}`);
  expect(stdout).not.toContain(before);
});

test.concurrent('a reload on request that fails is reported at once, also before the rehearsal', async ({
  onTestFinished,
}) => {
  const { api, hook, soon, record } = await startWithHook(onTestFinished);
  hook.status = 500;
  expect(await api.run('renew', 'web')).toEqual({ code: 0, stdout: 'pod/web renewal requested\n', stderr: '' });
  await soon(() => expect(record().report.reloadFailure).toContain('500'), 15_000);
});

test.concurrent('pods that cannot renew are not annotated, and the others still are', async ({ onTestFinished }) => {
  const { api, cluster, putPod } = await storedPods(onTestFinished);
  const put = (name, more) => putPod(name, { metadata: { labels: { team: 'a' } }, ...more });
  put('web', { annotations: { 'roots.podtls.io/trust-only': 'true' } });
  put('evicted', { annotations: { 'podtls.io/reload': 'evict' } });
  put('once', { annotations: { 'podtls.io/mode': 'once' } });
  put('old', { records: { default: { report: { partial: {} } } } });
  put('secret', { records: { default: { report: { certificate: certificate('0A', 9), isFixed: true } } } });
  put('plain', { annotations: { 'podtls.io/inject': 'false' } });
  put('done', { status: { phase: 'Failed' } });
  const { code, stderr } = await api.run('renew', '-l', 'team=a');
  expect(stderr.trimEnd().split('\n')).toEqual([
    expect.stringMatching(/^note: pod\/web \(credential roots\): nothing to renew/),
    expect.stringMatching(/^note: pod\/secret: .*comes from a Secret/),
    expect.stringMatching(/^warning: pod\/evicted: the app takes no new certificate/),
    expect.stringMatching(/^error: pod\/once: with podtls.io\/mode: once/),
    expect.stringMatching(/^error: pod\/old: .*0\.2\.0/),
  ]);
  expect(code).toBe(1);
  const annotated = cluster.list(PODS).filter(({ metadata }) => metadata.annotations['podtls.io/renew']);
  expect(annotated.map(({ metadata }) => metadata.name)).toEqual(['web', 'evicted']);
  for (const name of ['secret', 'plain', 'done']) expect((await api.run('renew', name)).code, name).toBe(1);
});

test.concurrent('renew does not restart several apps at once', async ({ onTestFinished }) => {
  const { api, cluster, putPod } = await storedPods(onTestFinished);
  for (const name of ['a', 'b']) putPod(name, { annotations: { 'podtls.io/reload': 'signal:TERM:app' } });
  const before = cluster.list(PODS);
  expect(await api.run('renew', '-l', 'app')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('one pod at a time'),
  });
  expect(cluster.list(PODS)).toEqual(before);
  expect((await api.run('renew', 'a')).code).toBe(0);
});

test.concurrent('--wait fails when no sidecar answers in time', async ({ onTestFinished }) => {
  const { api, putPod } = await storedPods(onTestFinished);
  putPod('web');
  expect(await api.run('renew', 'web', '--wait', '--timeout', '1s')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no new certificate after 1s'),
  });
});

const [OLD, NEW] = [certificate('0A', 20), certificate('0B', 24)];
const HOOK = { reload: 'http://127.0.0.1:1/' };
const by = (evidence, facts) => ({ holds: { ...facts, evidence, port: 443 } });
const TOLD = { requested: { request: 'ours', reloaded: true } };
const STALE = { problems: [{ reason: 'FilesNotReread', message: 'not reread' }] };

test.for([
  [
    'the current certificate is from an earlier request',
    {},
    { ...by('reads', NEW), requested: { request: 'earlier' } },
    {},
    'Requested',
    'Requested',
  ],
  ['the key is read but the reload has not succeeded', HOOK, by('reads', NEW), {}, 'Requested', 'Requested'],
  [
    'the key is read but the port has not answered',
    { 'verify-port': '443' },
    by('reads', NEW),
    {},
    'Requested',
    'Requested',
  ],
  [
    'the port serves it',
    { ...HOOK, 'verify-port': '443' },
    { ...TOLD, ...by('handshake', NEW) },
    {},
    'Renewed',
    'Renewed',
  ],
  [
    'the stated port is the wrong one',
    { 'verify-port': '443' },
    { ...by('reads', NEW), silentPort: { port: 443, cause: '' } },
    { problems: [{ reason: 'VerifyPortSilent', message: 'correct it' }] },
    'Requested',
    'Failed',
  ],
  ['the proxy serves it', { proxy: '8443:80' }, {}, {}, 'Renewed', 'Renewed'],
  ['the app was stale before', HOOK, { ...TOLD, ...by('reads', OLD) }, STALE, 'Requested', 'Failed'],
  [
    'the app has reread once',
    {},
    { ...by('reads', OLD), rereads: 'once' },
    { willBeReplaced: true },
    'Requested',
    'Requested',
  ],
  ['the pod will be replaced', {}, by('reads', OLD), { willBeReplaced: true }, 'Requested', 'Failed'],
  ['the pod asks to be evicted', { reload: 'evict' }, by('stated', OLD), {}, 'Failed', 'Failed'],
  ['nothing has read the key', {}, {}, {}, 'Requested', 'Failed'],
  ['reads cannot be seen', HOOK, { ...TOLD, mayHold: OLD }, {}, 'Failed', 'Failed'],
  [
    'the issuer refuses',
    {},
    { requested: undefined },
    { refusal: { step: 'offer', code: 'NameNotAllowed', message: '' } },
    'Failed',
    'Failed',
  ],
])('the result at first and after the grace, when %s', async ([, options, report, verdict, ...results]) => {
  const resultAfter = await follow(options);
  expect([0, 70_000].map((ms) => resultAfter(ms, report, verdict))).toEqual(results);
});

test('a verdict from before the request does not fail a command that is within its time limit', async () => {
  const [slow, failing] = await Promise.all([0, 1].map(() => follow({ reload: 'exec:true' })));
  const old = by('reads', OLD);
  expect([0, 29_000, 35_000].map((ms) => failing(ms, old, STALE))).toEqual(['Requested', 'Requested', 'Failed']);
  expect(slow(0, old, STALE)).toBe('Requested');
  expect([29_000, 38_000].map((ms) => slow(ms, { ...TOLD, ...old }, STALE))).toEqual(['Requested', 'Requested']);
  expect(slow(39_000, { ...TOLD, ...by('reads', NEW) }, {})).toBe('Renewed');
});

/** Gives a function that shows `renew --wait` the pod's record, some time after the request. */
async function follow(options) {
  const { putPod } = await storedPods();
  const annotations = Object.fromEntries(Object.entries(options).map(([key, value]) => [`podtls.io/${key}`, value]));
  const [config] = sidecarConfigOf(putPod('web', { annotations })).credentials;
  const progress = new RenewalProgress({ result: 'Requested', steps: [] }, config, 'ours', () => {});
  const start = Date.now();
  return (ms, report, verdict) => {
    const record = { report: { certificate: NEW, requested: { request: 'ours' }, ...report }, ...verdict };
    progress.look(putPod('web', { annotations, records: { default: record } }), start + ms);
    return progress.renewal.result;
  };
}
