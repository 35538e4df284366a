// Takes about 100 s.
/** A cluster of three nodes. podtls is a subchart here, outside its parent's namespace, with the values that platform teams set. */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { TOKEN_AUDIENCE } from '../../shared/contract/names.ts';
import { parentChart } from '../support/chart.ts';
import { podsOf } from '../support/disrupt.ts';
import {
  busyboxImage,
  callIssuer,
  dedicatedCluster,
  defer,
  eventually,
  handshake,
  isReady,
  PODTLS_NAMESPACE,
  pod,
  podtlsImage,
  service,
} from '../support/index.ts';
import { certificateOf, classFor, namesOf, nodeNames, parseNames, podNames } from '../support/names.ts';
import { servicesRouted } from '../support/release.ts';
import { startWitnesses } from '../support/witness.ts';

const NODES = ['node-1', 'node-2', 'node-3'];
/** As OpenShift assigns them: a user that the image does not know, in the root group. */
const ASSIGNED_USER = { runAsUser: 1_000_680_000, runAsGroup: 0, fsGroup: 1_000_680_000 };
const component = {
  topologySpreadConstraints: [
    {
      topologyKey: 'kubernetes.io/hostname',
      whenUnsatisfiable: 'DoNotSchedule',
      matchLabelKeys: ['pod-template-hash'],
    },
  ],
  podSecurityContext: ASSIGNED_USER,
  podLabels: { tier: 1 },
  extraEnv: [{ name: 'SITE', value: 'north' }],
  extraVolumes: [{ name: 'roots', configMap: { name: 'kube-root-ca.crt' } }],
  extraVolumeMounts: [{ name: 'roots', mountPath: '/roots' }],
};

let cluster;
let chart;

async function helm(verb, podtls, ...flags) {
  const argv = ['helm', verb, 'platform', chart, '-n', 'default', '-f', '-', '--wait', ...flags];
  await cluster.exec(argv, { input: JSON.stringify({ podtls }) });
}

const on = (nodeName) => ({ name: `on-${nodeName}`, spec: { nodeName } });
const nodesOf = async (name) => (await podsOf(cluster, name)).filter(isReady).map(({ spec }) => spec.nodeName);

beforeAll(async () => {
  cluster = await dedicatedCluster({ nodes: 3, install: false });
  chart = parentChart({ condition: 'podtls.enabled' });
  const [repository, tag] = (await cluster.load(podtlsImage())).split(':');
  await cluster.kubectl('create', 'namespace', PODTLS_NAMESPACE);
  // So each of the other two gets an issuer and a webhook.
  await cluster.kubectl('cordon', 'node-1');
  const values = { image: { repository, tag }, commonLabels: { team: 7 }, networkPolicy: { enabled: true } };
  await helm('install', { ...values, namespaceOverride: PODTLS_NAMESPACE, issuer: component, webhook: component });
  await servicesRouted(cluster);
  await cluster.kubectl('uncordon', 'node-1');
});

test.for(['issuer', 'webhook'])('the %s runs as an assigned user, with its extra variable and volume', async (name) => {
  const script = 'process.getuid() + " " + process.env.SITE + " " + fs.existsSync("/roots/ca.crt")';
  const exec = ['-n', PODTLS_NAMESPACE, 'exec', `deploy/podtls-${name}`, '--', '/nodejs/bin/node', '-p', script];
  expect(await cluster.kubectl(...exec)).toBe(`${ASSIGNED_USER.runAsUser} north true\n`);
});

test.concurrent('pods on different nodes verify each other, and OpenSSL verifies each in both families', async () => {
  const ns = await cluster.namespace();
  const witnesses = await startWitnesses(ns, NODES.map(on));
  for (const { name, report } of witnesses) {
    await eventually(async () => (await report()).handshakes > 0);
    expect(await report()).toMatchObject({ failures: [], badFiles: [] });
    const identity = await ns.exec(name, ['cat', '/var/run/podtls/tls.key', '/var/run/podtls/tls.crt']);
    const ips = await ns.podIPs(name);
    expect(ips).toHaveLength(2);
    for (const host of ips) await handshake(cluster, { host, port: 8443, ca: await ns.trust(), identity });
  }
});

test.concurrent("`node` and NodePort names are those of each pod's own node", async () => {
  const ns = await cluster.namespace();
  const className = await classFor(ns, { allow: { names: ['node', 'external'] } });
  await ns.create(service('door', 8443, { type: 'NodePort' }));
  const annotations = {
    'podtls.io/class': className,
    'podtls.io/names': 'node',
    'door.podtls.io/class': className,
    'door.podtls.io/names': 'external=door',
  };
  const pods = await Promise.all(NODES.map((node) => ns.startPod({ ...on(node), annotations })));
  for (const [index, { metadata }] of pods.entries()) {
    const expected = [`198.18.0.${index + 1}`, `fd00:18::${index + 1}`, NODES[index]];
    expect((await nodeNames(cluster, pods[index])).sort()).toEqual(expected);
    expect(await namesOf(ns, metadata.name)).toEqual(expected);
    expect(parseNames((await certificateOf(ns, metadata.name, '/var/run/podtls-door')).subjectAltName)).toEqual(
      expected,
    );
  }
});

test.concurrent("a token from one node's kubelet is no good for a pod of another node", async () => {
  const ns = await cluster.namespace();
  const start = (name, nodeName) => ns.startPod({ name, spec: { nodeName } });
  const [near, far] = await Promise.all([start('near', 'node-2'), start('far', 'node-3')]);
  const asKubelet = ['--kubeconfig', join(cluster.dir, 'node-2/kubelet.conf'), 'create', '-f', '-', '--raw'];
  const tokenFor = async ({ metadata: { name, uid } }) => {
    const spec = { audiences: [TOKEN_AUDIENCE], boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name, uid } };
    const path = `/api/v1/namespaces/${ns.name}/serviceaccounts/default/token`;
    const input = JSON.stringify({ apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec });
    return JSON.parse(await cluster.exec(['kubectl', ...asKubelet, path], { input })).status.token;
  };
  const offer = async (token, { status }) => {
    const request = { credential: 'default', class: 'default', names: ['pod'] };
    const body = { request, podIPs: status.podIPs.map(({ ip }) => ip), waitSeconds: 1 };
    return (await callIssuer(ns, '/v1/offer', { token, body })).body;
  };

  const token = await tokenFor(near);
  await eventually(async () => {
    const [{ ips, dnsNames }] = (await offer(token, near)).grant.subjects;
    expect([...ips, ...dnsNames].sort()).toEqual(podNames(near).sort());
  });
  expect(await offer(token, far)).not.toHaveProperty('grant');
  await expect(tokenFor(far)).rejects.toThrow(/Forbidden/);

  // As a StatefulSet's pod moves: the same name and account, on another node.
  await ns.delete('Pod', 'near', { gracePeriodSeconds: 0 });
  const moved = await start('near', 'node-3');
  await eventually(async () => expect((await offer(token, moved)).code).toMatch(/^(PodGone|TokenInvalid)$/));
});

test.concurrent('a pod set up for Kata has no subPath, and reads its certificate', async () => {
  const ns = await cluster.namespace();
  const started = await ns.startPod({ annotations: { 'podtls.io/layout': 'files' } });
  expect(JSON.stringify(started.spec)).not.toContain('subPath');
  expect(await namesOf(ns, 'app')).toEqual(podNames(started).sort());
});

test.concurrent("the parent's helm test gets a certificate", async () => {
  expect(await cluster.helm('test', 'platform', '-n', 'default', '--logs')).toContain('accepts connections');
});

/** Creates pods in a dry run until the function that it gives is called. That gives the outcomes. */
async function admitWithoutPause(ns) {
  const image = await cluster.load(busyboxImage());
  const outcomes = [];
  let stopped = false;
  const running = (async () => {
    while (!stopped) {
      const admitted = ns.create(pod({ image }), { dryRun: 'All' });
      outcomes.push(await admitted.then(({ spec }) => spec.initContainers[0].name).catch(String));
      await sleep(50);
    }
    return outcomes;
  })();
  const stop = () => {
    stopped = true;
    return running;
  };
  defer(stop);
  return stop;
}

test('draining the nodes that hold an issuer and a webhook fails no admission and no renewal', async () => {
  const ns = await cluster.namespace();
  const annotations = { 'podtls.io/lifetime': '20s' };
  const witnesses = await startWitnesses(
    ns,
    ['a', 'b'].map((name) => ({ ...on('node-1'), name, annotations })),
  );
  const reports = () => Promise.all(witnesses.map(({ report }) => report()));
  const stopAdmitting = await admitWithoutPause(ns);

  // Both in turn, so that each sidecar loses the issuer that it is connected to.
  for (const node of ['node-2', 'node-3']) {
    for (const name of ['issuer', 'webhook']) expect(await nodesOf(name)).toContain(node);
    await cluster.kubectl('drain', node, '--delete-emptydir-data', '--force', '--timeout', '200s');
    for (const name of ['issuer', 'webhook']) {
      await eventually(async () => expect(await nodesOf(name)).toHaveLength(2));
      expect(await nodesOf(name)).not.toContain(node);
    }
    await cluster.kubectl('uncordon', node);
  }
  const drained = await reports();
  await eventually(async () => (await reports()).every((each, n) => each.certificates > drained[n].certificates));

  const outcomes = await stopAdmitting();
  expect([...new Set(outcomes)]).toEqual(['podtls']);
  for (const { name, report } of witnesses) {
    const { certificates, handshakes, failures, badFiles } = await report();
    expect({ failures, badFiles }).toEqual({ failures: [], badFiles: [] });
    const { text } = await cluster.network.request(`http://${(await ns.podIPs(name))[0]}:9405/metrics`);
    expect(text).toMatch(/^podtls_renewals_total\{.*result="failure"\} 0$/m);
    console.log(`${outcomes.length} admissions; pod ${name}: ${certificates} certificates, ${handshakes} handshakes`);
  }
});

test("the webhook serves from the host's network, and rolls where no node is spare", async () => {
  const ns = await cluster.namespace();
  await cluster.kubectl('cordon', 'node-1');
  // The ports stay, so the second rollout finds them taken on both nodes.
  for (const round of ['first', 'second']) {
    const webhook = { hostNetwork: true, port: 10_260, metricsPort: 10_261, topologySpreadConstraints: [] };
    await helm('upgrade', { webhook: { ...webhook, podLabels: { round } } }, '--reuse-values');
    await cluster.kubectl('-n', PODTLS_NAMESPACE, 'rollout', 'status', 'deploy/podtls-webhook');
  }
  const serving = (await podsOf(cluster, 'webhook')).filter(({ metadata }) => !metadata.deletionTimestamp);
  expect(serving.map(({ status }) => status.podIP).sort()).toEqual(['198.18.0.2', '198.18.0.3']);
  expect((await cluster.network.request('http://198.18.0.2:10261/metrics')).text).toContain('podtls_admissions_total');
  const verify = `podtls-webhook.${PODTLS_NAMESPACE}.svc`;
  await handshake(cluster, { host: '198.18.0.3', port: 10_260, verify, ca: await ns.trust('issuer-ca.crt') });
  expect((await ns.startPod()).spec.initContainers[0].name).toBe('podtls');
});
