// Takes about 170 s.
/** etcd takes new certificates, but never new roots. A client writes on new, verified connections throughout. */
import { expect, test } from 'vitest';
import { applyObjects, sidecarMetric } from '../support/app-examples.ts';
import { expectStrangerRefused } from '../support/example-clients.ts';
import { adaptExample, expectHealthy } from '../support/example-rotation.ts';
import { eventually, restartsOf } from '../support/index.ts';

const MEMBERS = ['etcd-0', 'etcd-1', 'etcd-2'];
const TIMEOUT = 600_000;

/** Each round writes through every member, and prints its time and a digit for each: 1 for a write that succeeded. */
const WRITER = `
while :; do
  round=
  for member in ${MEMBERS.join(' ')}; do
    cp -fL /var/run/podtls/tls-combined.pem /tmp/pair.pem
    if etcdctl --endpoints https://$member.etcd.$NAMESPACE.svc.cluster.local:2379 --cacert /var/run/podtls/ca.crt \\
      --cert /tmp/pair.pem --key /tmp/pair.pem --dial-timeout $PATIENCE --command-timeout $PATIENCE put key value >/dev/null 2>/tmp/error
    then round=\${round}1; else round=\${round}0; tail -n 1 /tmp/error; fi
  done
  echo "round $(date +%s) $round"
  sleep 2
done`;

async function startEtcd(patience, annotations = {}) {
  const { managed, objects } = await adaptExample('etcd', '60s');
  const { name, ns } = managed;
  const { template } = objects.find(({ kind }) => kind === 'StatefulSet').spec;
  Object.assign(template.metadata.annotations, annotations);
  await applyObjects(ns, objects);
  for (const member of MEMBERS) await ns.ready(member, { timeout: 240_000 });

  await ns.startPod({
    name: 'writer',
    image: template.spec.containers[0].image,
    command: ['sh', '-c', WRITER.replaceAll('$(', '$$$$(')],
    container: {
      env: [
        { name: 'NAMESPACE', value: name },
        { name: 'PATIENCE', value: patience },
      ],
    },
    annotations: { 'podtls.io/class': name, 'podtls.io/usages': 'client', 'podtls.io/on-trust-change': 'watched' },
  });
  const all = async () =>
    [...(await ns.logs('writer')).matchAll(/^round (\d+) (\d+)$/gm)].map(([, at, writes]) => ({
      at: at * 1000,
      writes,
    }));
  await eventually(async () => (await all()).at(-1).writes === '111');
  const first = (await all()).length - 1;
  return { ...managed, rounds: async () => (await all()).slice(first) };
}

test.concurrent('a rotation waits for etcd and says why, and no call fails', { timeout: TIMEOUT }, async () => {
  const etcd = await startEtcd('20s', { 'podtls.io/on-trust-change': 'none' });
  const { name, ns, ca, podtls, rotate, behind, roles, rounds, pastEarliestSwitch } = etcd;
  const holdups = /etcd-0 .*restarted\n.*etcd-1 .*restarted\n.*etcd-2 .*restarted\n$/;
  expect((await rotate('--dry-run')).stdout).toMatch(holdups);
  expect(await roles()).toEqual(['signing']);
  expect((await rotate()).stdout).toMatch(holdups);

  await eventually(async () => expect(await behind()).toEqual(MEMBERS.map((member) => `${member} Rejected`)));
  const command = 'etcdctl --endpoints "https://$HOST:2379" --cacert ca.crt --cert tls.crt --key tls.key del key';
  const stranger = { image: 'quay.io/coreos/etcd', command, refusal: /deadline exceeded|bad certificate/ };
  await expectStrangerRefused(ns, name, stranger, [`etcd-0.etcd.${name}.svc.cluster.local`]);
  expect(await ns.logs('etcd-0', 'etcd')).toMatch(
    /rejected connection.*(unknown authority|didn't provide a certificate)/,
  );
  await pastEarliestSwitch();
  const { stage, podsBehind, nextStageAt } = await ca();
  expect({ stage, podsBehind }).toEqual({ stage: 'Waiting', podsBehind: 3 });
  const warning = expect.stringMatching(
    `rejects a client certificate.*fail from ${nextStageAt}.*on-trust-change to evict`,
  );
  await eventually(async () =>
    expect(await ns.events('etcd-1')).toContainEqual(
      expect.objectContaining({ reason: 'TrustStale', type: 'Warning', message: warning }),
    ),
  );
  expect(await podtls('explain', 'etcd-1', '-n', name)).toMatchObject({ code: 1, stdout: warning });
  const listed = expect.stringMatching(`${name} +etcd-2 +default +it rejects`);
  expect(await podtls('status', '-n', name)).toMatchObject({ code: 1, stdout: listed });
  expect((await rotate()).stdout).toEqual(listed);

  const writes = (await rounds()).map((round) => round.writes);
  expect(new Set(writes)).toEqual(new Set(['111']));
  expect(writes.length).toBeGreaterThan(5);
});

test.concurrent('with its preset each member is replaced once and renews three times, and writes never stop', {
  timeout: TIMEOUT,
}, async () => {
  const { ns, ca, rotate, roles, rounds } = await startEtcd('8s');
  const uids = Object.fromEntries(MEMBERS.map((member) => [member, new Set()]));
  let fewestRunning = MEMBERS.length;
  const look = async () => {
    const pods = await ns.list('Pod', { labelSelector: 'app=etcd' });
    for (const { metadata } of pods) uids[metadata.name].add(metadata.uid);
    const running = pods.filter(
      ({ metadata, status }) => !metadata.deletionTimestamp && status.containerStatuses?.[0].started,
    );
    fewestRunning = Math.min(fewestRunning, running.length);
    return pods;
  };
  await look();
  expect((await rotate()).stdout).toContain('podtls has evicted it');

  // Until the old root's last leaf has expired, so that every certificate in use is from the new one.
  await eventually(async () => (await look()) && (await ca()).stage === 'Steady', { timeout: 450_000, interval: 500 });
  expect(await roles()).toEqual(['retired', 'signing']);
  // The preset has the sidecar compare what both ports serve with its files.
  for (const { status } of await look()) {
    const metric = (...series) => sidecarMetric(ns, status.podIP, ...series);
    await eventually(
      async () => {
        expect(await metric('podtls_renewals_total', 'success')).toBeGreaterThanOrEqual(3);
        expect(await metric('podtls_served_certificate_stale')).toBe(0);
      },
      { timeout: 120_000, interval: 1000 },
    );
  }
  const done = Date.now();
  await eventually(async () =>
    expect((await rounds()).at(-1)).toSatisfy(({ at, writes }) => at > done && writes === '111'),
  );

  expect(Object.values(uids).map(({ size }) => size)).toEqual([2, 2, 2]);
  for (const member of MEMBERS) await expectHealthy(ns, member);
  expect(fewestRunning).toBe(2);
  expect((await look()).flatMap(restartsOf)).toEqual([0, 0, 0, 0, 0, 0]);
  expect(
    (await ns.list('Event', { fieldSelector: 'reason=EvictedForTrust' }))
      .map(({ involvedObject }) => involvedObject.name)
      .sort(),
  ).toEqual(MEMBERS);
  const writes = (await rounds()).map((round) => round.writes);
  expect(writes).not.toContain('000');
  console.log(`${writes.length} rounds, of which ${writes.filter((each) => each !== '111').length} missed a member`);
});
