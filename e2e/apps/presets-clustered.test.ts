// Takes about 245 s. The tests mostly wait for renewals, and so run together.
import { expect, test, vi } from 'vitest';
import { sidecarMetric } from '../support/app-examples.ts';
import { PATIENTLY, ROTATION_TIMEOUT, startExample, throughRotation } from '../support/example-rotation.ts';
import { eventually } from '../support/index.ts';

vi.setConfig({ testTimeout: ROTATION_TIMEOUT });

/** Six servers share the machine, so each gets 25 s to take a new certificate. */
const LIFETIME = '75s';

test.concurrent('three ZooKeepers stay up through renewals and a CA rotation, then elect a new leader', async () => {
  const example = await startExample('zookeeper', LIFETIME);
  const { ns, pods } = example;
  const files = '-CAfile ca.crt -cert tls.crt -key tls.key -verify_return_error -verify_ip "$HOST"';
  await throughRotation(example, {
    image: 'alpine/openssl',
    // A member that is out of the quorum names no mode.
    command: `echo srvr | openssl s_client -quiet -connect "$HOST:2281" ${files} | grep -E 'Mode: (leader|follower)'`,
    refusal: /alert (certificate unknown|bad certificate|certificate required|unknown ca)|errno=104/,
    port: 2281,
  });
  // The election port admits only members, so the sidecar has to say what it serves.
  const ips = pods.map(({ status }) => status.podIP);
  const stale = () => Promise.all(ips.map((ip) => sidecarMetric(ns, ip, 'podtls_served_certificate_stale')));
  await eventually(async () => expect(await stale()).toEqual([0, 0, 0]));

  const names = pods.map(({ metadata }) => metadata.name);
  const srvr = (name) => ns.exec(name, ['sh', '-c', 'echo srvr | nc -w 5 127.0.0.1 2181'], { container: 'zookeeper' });
  const states = async () =>
    (await Promise.all(names.map(srvr))).map((answer) => ({
      mode: /Mode: (\w+)/.exec(answer)?.[1],
      epoch: BigInt(/Zxid: (\w+)/.exec(answer)?.[1] ?? 0) >> 32n,
    }));
  const before = await eventually(states);
  const leader = before.findIndex(({ mode }) => mode === 'leader');
  // Followers now need new connections to each other, and the new pod to both.
  await ns.delete('Pod', names[leader]);
  await eventually(async () => {
    const after = await states();
    expect(after.map(({ mode }) => mode).sort()).toEqual(['follower', 'follower', 'leader']);
    expect(after.find(({ mode }) => mode === 'leader').epoch).toBeGreaterThan(before[leader].epoch);
  }, PATIENTLY);
});

test.concurrent('a MongoDB replica set with x509 members stays up through renewals and a CA rotation', async () => {
  const example = await startExample('mongodb', LIFETIME);
  const { ns, pods } = example;
  const hosts = pods.map(({ metadata }) => `${metadata.name}.mongodb.${ns.name}.svc`);
  const shell = (host, script) =>
    `mongo --quiet --host ${host} --tls --tlsCAFile ca.crt --tlsCertificateKeyFile tls-combined.pem ` +
    `--authenticationMechanism MONGODB-X509 --authenticationDatabase '$external' --eval '${script}'`;
  const onFirst = (script) =>
    ns.exec('mongodb-0', ['sh', '-c', `cd /var/run/podtls; ${shell(hosts[0], script)}`], { container: 'mongodb' });
  const members = JSON.stringify(hosts.map((host, _id) => ({ _id, host, priority: Number(_id === 0) })));
  const allThree = 'assert.commandWorked(db.test.insert({}, { writeConcern: { w: 3, wtimeout: 40000 } }))';
  await eventually(() => onFirst(`rs.initiate({ _id: "main", members: ${members} }); ${allThree}`), PATIENTLY);

  await throughRotation(example, {
    image: 'mongo',
    command: shell('"$HOST"', 'assert([1, 2].includes(rs.status().myState))'),
    refusal: /Could not find user|Authentication failed/,
    hosts,
    port: 27017,
  });

  // Members keep their connections, so only a new member shows that they still accept each other.
  await ns.delete('Pod', 'mongodb-2');
  await eventually(async () => {
    expect((await ns.get('Pod', 'mongodb-2')).metadata.uid).not.toBe(pods[2].metadata.uid);
  }, PATIENTLY);
  await eventually(() => onFirst(allThree), PATIENTLY);
});
