/** `podtls list` beside `kubectl get pods`, over four times the pods of `scale`, each with its record. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1ObjectMeta } from '@kubernetes/client-node';
import jsonPatch from 'fast-json-patch';
import { Client } from '../../cli/cluster/client.ts';
import { connectDirectly } from '../../cli/cluster/kubeconfig.ts';
import { pod } from '../../e2e/support/manifests.ts';
import type { CredentialRecord } from '../../issuer/cache/record.ts';
import { PODS } from '../../kube/resources.ts';
import { RECORD_ANNOTATION } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { inject } from '../../webhook/inject/inject.ts';
import { prefixed, progress, type Result } from '../result.ts';
import { inParallel, interleaved } from '../sampling.ts';
import { memoryMiB } from '../usage.ts';
import { FLEET_NAMESPACE, runningContainers } from './fleet.ts';
import type { NodeBinary, Stage } from './stage.ts';

const DAY_MS = 86_400_000;
const SAMPLE_MS = 50;

export async function list(stage: Stage, node: NodeBinary): Promise<Result> {
  const podtls = [node.path, 'dist/podtls.cjs', 'list', '-A', '-o', 'json'];
  const kubectl = ['kubectl', 'get', 'pods', '-A', '-o', 'json'];
  const output = join(stage.dir, 'list.json');
  const pods = await fillTo(4 * stage.pods, stage);
  progress('list: storing a record on each pod');
  await inParallel([...pods.entries()], 16, ([index, each]) => markHealthy(stage, each, { quarter: `${index % 4}` }));

  progress('list: measuring');
  const quarter = await measure([...podtls, '-l', 'quarter=0'], output);
  await measure(podtls, output);
  const listed = JSON.parse(readFileSync(output, 'utf8')).items.filter(
    ({ healthy }: { healthy: boolean }) => healthy,
  ).length;
  if (listed !== pods.length) throw new Error(`podtls lists ${listed} healthy credentials of ${pods.length}`);

  const of = await interleaved([podtls, kubectl], Math.min(stage.rounds, 3), (argv) => measure(argv, output));
  const ratioToKubectl = of(podtls).seconds / of(kubectl).seconds;
  const memoryGrowth = of(podtls).peakMiB / quarter.peakMiB;
  return {
    name: 'list',
    node: node.major,
    figures: { pods: pods.length, ...of(podtls), ...prefixed('kubectl', of(kubectl)), ratioToKubectl, memoryGrowth },
    budgets: {
      'at most 1.5 times the time of kubectl': ratioToKubectl <= 1.5,
      'at most 1.5 times the memory of a quarter of the pods': memoryGrowth <= 1.5,
    },
  };
}

/** Adds to the pods that other benchmarks have left. The new ones need no Service and no token. */
async function fillTo(count: number, { api, webhook }: Stage): Promise<V1ObjectMeta[]> {
  const pods: V1ObjectMeta[] = [];
  const client = new Client(connectDirectly({}, process.env));
  for await (const page of client.pages(PODS, FLEET_NAMESPACE, {}, ({ metadata: { name, uid } = {} }) => [
    { name, uid },
  ]))
    pods.push(...page);
  progress(`list: going from ${pods.length} to ${count} pods`);
  await inParallel([...Array(count).keys()].slice(pods.length), 16, async (index) => {
    const plain = pod({ name: `listed-${index}`, image: 'app', spec: { nodeName: 'simulated-0' } });
    const injected = jsonPatch.applyPatch(
      plain,
      inject(plain, FLEET_NAMESPACE, webhook.settings.injection),
    ).newDocument;
    // No webhook runs in this cluster, and only a pod with the annotation would be sent to it.
    const { name, uid } = (
      await api.in(FLEET_NAMESPACE).create({ ...injected, metadata: { ...injected.metadata, annotations: {} } })
    ).metadata;
    pods.push({ name, uid });
  });
  return pods;
}

/** What the kubelet and the issuer store for a healthy pod. */
async function markHealthy({ api }: Stage, { name, uid = '' }: V1ObjectMeta, labels: object): Promise<void> {
  const now = Date.now();
  const certificate = { serial: uid.replaceAll('-', '').toUpperCase(), issuedAt: now, notAfter: now + DAY_MS };
  const report = {
    certificate,
    holds: { ...certificate, evidence: 'reads' as const },
    trust: { bundle: '0123456789abcdef' },
  };
  const record: CredentialRecord = {
    name: 'default',
    class: 'default',
    report,
    reportedAt: now,
    trust: 'seen',
    problems: [],
  };
  const annotations = { [RECORD_ANNOTATION]: JSON.stringify({ uid, credentials: [record] }) };
  const status = { phase: 'Running', ...runningContainers(timestamp(now)) };
  await api.in(FLEET_NAMESPACE).patch('Pod', `${name}/status`, { metadata: { annotations, labels }, status });
}

/** The memory is that of the program itself, so it leaves out the `kubectl proxy` that podtls starts. */
async function measure(
  [program = '', ...args]: string[],
  output: string,
): Promise<{ seconds: number; peakMiB: number }> {
  const file = openSync(output, 'w');
  const started = performance.now();
  const child = spawn(program, args, { stdio: ['ignore', file, 'inherit'] });
  let peakMiB = 0;
  const sampler = setInterval(() => {
    peakMiB = Math.max(peakMiB, memoryMiB(child.pid ?? 0, 'VmHWM'));
  }, SAMPLE_MS);
  const [code] = await once(child, 'exit').finally(() => {
    clearInterval(sampler);
    closeSync(file);
  });
  if (code !== 0) throw new Error(`${program} ended with ${code}`);
  return { seconds: (performance.now() - started) / 1000, peakMiB };
}
