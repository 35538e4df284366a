// Takes about 90 s.
/** An issuer that may not write Secrets cannot renew the webhook's certificate. The tests follow that one outage, in order. */
import { beforeAll, expect, test } from 'vitest';
import { killContainer, podsOf } from '../support/disrupt.ts';
import { dedicatedCluster, eventually, isReady, PODTLS_NAMESPACE, pod } from '../support/index.ts';

let cluster;
let own;
let rules;

const problems = async () =>
  JSON.parse((await cluster.attempt([process.execPath, 'dist/podtls.cjs', 'status', '-o', 'json'])).stdout).problems;
const issuerEvents = () => own.list('Event', { fieldSelector: 'reason=IssuerFault' });

beforeAll(async () => {
  const values = { servingCA: { leafLifetime: '30s' }, webhook: { replicas: 1 } };
  cluster = await dedicatedCluster({ quickSync: true, values });
  own = cluster.in(PODTLS_NAMESPACE);
  ({ rules } = await own.get('Role', 'podtls-issuer'));
  const narrowed = rules.map((rule) =>
    rule.resources.includes('secrets') ? { ...rule, verbs: ['list', 'watch'] } : rule,
  );
  await own.patch('Role', 'podtls-issuer', { rules: narrowed });
});

test("an issuer's Events end with its process and with its pod", async () => {
  const reportedBy = async ({ metadata }) =>
    (await issuerEvents()).find(({ message }) => message.includes(`at ${metadata.name}:`)) ?? false;
  const [restarted, deleted] = await podsOf(cluster, 'issuer');
  const events = await Promise.all([restarted, deleted].map((each) => eventually(() => reportedBy(each))));
  await killContainer(cluster, restarted);
  await own.delete('Pod', deleted.metadata.name);
  for (const { metadata } of events)
    await eventually(async () => expect(await own.exists('Event', metadata.name)).toBe(false));
});

test('a webhook whose certificate has expired is unready, and status, its log and its metric say why', async () => {
  const [{ metadata, status }] = await podsOf(cluster, 'webhook');
  await eventually(async () => expect(isReady(await own.get('Pod', metadata.name))).toBe(false));
  const cause = /its certificate expired at .*podtls-webhook-tls/;
  expect((await problems()).find((problem) => problem.includes(metadata.name))).toMatch(cause);
  expect(await cluster.kubectl('-n', PODTLS_NAMESPACE, 'logs', metadata.name)).toMatch(cause);
  expect(await cluster.kubectl('-n', PODTLS_NAMESPACE, 'describe', 'pod', metadata.name)).toMatch(cause);
  const { text } = await cluster.network.request(`http://${status.podIP}:9406/metrics`);
  const [, expiry] = /^podtls_webhook_certificate_expiration_timestamp_seconds (\d+)$/m.exec(text);
  expect(expiry * 1000).toBeLessThan(Date.now());
});

test('it admits pods again once the issuer has its right back', async () => {
  await own.patch('Role', 'podtls-issuer', { rules });
  await eventually(async () => expect(await problems()).toEqual([]), { interval: 1000 });
  const ns = await cluster.namespace();
  await eventually(() => ns.create(pod({ image: 'app' }), { dryRun: 'All' }));
});
