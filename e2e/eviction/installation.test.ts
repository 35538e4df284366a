// Takes about 150 s.
/** What the state of podtls itself, and an admin's values, do to evictions. The tests run in order, on one cluster. */
import { beforeAll, expect, test } from 'vitest';
import { podsOf, scale } from '../support/disrupt.ts';
import { dedicatedCluster, eventually, nodeImage, upgradePodtls } from '../support/index.ts';
import { healthOf } from '../support/verdict.ts';
import { pastEvictionTime, startWorkload } from './workload.ts';

const READ_ONLY = { sidecar: { readOnlyMounts: true } };
const SERVES_FIRST_CERTIFICATE = `
const pair = fs.readFileSync('/var/run/podtls/tls-combined.pem');
https.createServer({ key: pair, cert: pair }, (_, response) => response.end()).listen(8443);`;

let cluster;
let ns;

beforeAll(async () => {
  cluster = await dedicatedCluster({ values: READ_ONLY });
  ns = await cluster.namespace();
});

const evictions = () => ns.list('Event', { fieldSelector: 'reason=EvictedForRenewal' });

/** For a pod that would be replaced if its reads could be seen. */
async function expectNotKnown(workload) {
  await pastEvictionTime(workload.originals);
  const notObserved = { status: 'Unknown', reason: 'AppNotObserved' };
  await eventually(async () => expect((await workload.originals()).map(healthOf)).toMatchObject([notObserved]));
  const [{ metadata }] = await workload.originals();
  const { stdout } = await cluster.attempt([
    process.execPath,
    'dist/podtls.cjs',
    'explain',
    metadata.name,
    '-n',
    ns.name,
  ]);
  expect(stdout).toMatch(/App holds +not known: reads of the files cannot be seen/);
  expect(workload.fewestReady()).toBe(1);
}

test('no pod goes while the webhook is down, nor afterwards one whose mounts are read-only', async () => {
  const lifetime = { 'podtls.io/lifetime': '45s' };
  const unseen = await startWorkload(ns, 'unseen', lifetime, { unseen: 1 });
  const web = await startWorkload(ns, 'web', { ...lifetime, 'podtls.io/reload': 'evict' }, { web: 3 });
  const replicas = (await podsOf(cluster, 'webhook')).length;

  await scale(cluster, 'webhook', 0);
  await pastEvictionTime(web.originals);
  const blocked = { status: 'False', message: expect.stringContaining('the podtls webhook is not ready') };
  await eventually(async () => expect((await web.originals()).map(healthOf)).toMatchObject(Array(3).fill(blocked)));
  expect([web.fewestReady(), await evictions()]).toEqual([3, []]);

  await scale(cluster, 'webhook', replicas);
  await web.replaced(1);
  expect(web.fewestReady()).toBe(2);
  await expectNotKnown(unseen);
});

test('with eviction off, a pod that asks for it is refused, and auto only announces', async () => {
  const [image] = await Promise.all([
    cluster.load(nodeImage()),
    upgradePodtls(cluster, { values: { ...READ_ONLY, eviction: { enabled: false } } }),
  ]);
  const evictedBefore = (await evictions()).length;
  for (const option of ['podtls.io/reload', 'podtls.io/on-trust-change']) {
    await expect(ns.createPod({ name: 'asks', annotations: { [option]: 'evict' } })).rejects.toThrow(
      new RegExp(`${option} asks for the pod to be evicted, which is turned off.*eviction.enabled`),
    );
  }

  const lifetime = { 'podtls.io/lifetime': '30s' };
  const container = {
    image,
    command: ['node', '-e', SERVES_FIRST_CERTIFICATE],
    ports: [{ name: 'https', containerPort: 8443 }],
  };
  const [server, unseen] = await Promise.all([
    startWorkload(ns, 'server', lifetime, { server: 1 }, container),
    startWorkload(ns, 'reader', lifetime, { reader: 1 }),
  ]);
  const announced = {
    status: 'False',
    message: expect.stringMatching(/serves an old certificate on port 8443.*eviction is turned off/),
  };
  await eventually(async () => expect((await server.originals()).map(healthOf)).toMatchObject([announced]));
  await pastEvictionTime(server.originals);
  await expectNotKnown(unseen);

  // A pod from before the upgrade still asks for its eviction.
  const asking = async () => (await ns.list('Pod', { labelSelector: 'workload=web' })).map(healthOf);
  const disabled = { status: 'False', message: expect.stringContaining('the issuer may not evict pods') };
  await eventually(async () => expect(await asking()).toMatchObject(Array(3).fill(disabled)));
  expect([server.fewestReady(), (await evictions()).length]).toEqual([1, evictedBefore]);
});
