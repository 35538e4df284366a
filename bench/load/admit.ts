/** The webhook's CPU time for one review, beside a route that does nothing with the same bodies. */
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Manifest } from '../../e2e/support/api.ts';
import { pod } from '../../e2e/support/manifests.ts';
import { INJECT_ANNOTATION } from '../../shared/contract/names.ts';
import type { Result } from '../result.ts';
import { cycle, inParallel, interleaved, percentile } from '../sampling.ts';
import { memoryMiB } from '../usage.ts';
import { Client, expecting } from './client.ts';
import { FLEET_NAMESPACE } from './fleet.ts';
import { type Running, startEmptyWebhook, startWebhook } from './programs.ts';
import { stopServers } from './server.ts';
import type { Stage } from './stage.ts';

const CONNECTIONS = 8;
const WARM_UP_ROUNDS = 3;
const SMALL_PODS = 200;

/** For the corpus, if there is one, and for small pods, where the empty route has less to parse. */
export async function admit(stage: Stage): Promise<Result[]> {
  const lines = stage.corpus ? readFileSync(stage.corpus, 'utf8').trim().split('\n') : [];
  const corpus: Manifest[] = lines.map((line) => JSON.parse(line).pod);
  const small = pod({ image: 'app', inject: false });
  return [
    ...(stage.corpus ? await compare(stage, await reviews(stage, corpus)) : []),
    ...(await compare(stage, await reviews(stage, Array(SMALL_PODS).fill(small)))),
  ];
}

async function compare(stage: Stage, bodies: string[]): Promise<Result[]> {
  const contender = ({ server, peer }: Running, content: string) => {
    const client = new Client(server.port, peer);
    return { server, send: async (body: string) => expecting(content, await client.post('/mutate', body)) };
  };
  const pairs = [];
  for (const node of stage.nodes) {
    const webhook = contender(await startWebhook(stage, node), '"patch"');
    pairs.push({ node: node.major, webhook, empty: contender(await startEmptyWebhook(stage, node), '"allowed":true') });
  }
  const contenders = pairs.flatMap(({ webhook, empty }) => [webhook, empty]);
  const measure = async ({ server, send }: ReturnType<typeof contender>) => {
    const [cpu, latencies] = await server.cpuDuring(() => inParallel(cycle(bodies, stage.requests), CONNECTIONS, send));
    return {
      cpuMicros: cpu / stage.requests,
      p99Ms: percentile(latencies, 0.99),
      privateMiB: memoryMiB(server.pid, 'RssAnon'),
    };
  };
  await interleaved(contenders, WARM_UP_ROUNDS, measure);
  const medianOf = await interleaved(contenders, stage.rounds, measure);
  await stopServers();

  return pairs.map(({ node, webhook, empty }) => {
    const [ours, theirs] = [medianOf(webhook), medianOf(empty)];
    const ratioToEmpty = ours.cpuMicros / theirs.cpuMicros;
    return {
      name: 'admit',
      node,
      figures: {
        distinctPods: bodies.length,
        meanBodyBytes: bodies.join('').length / bodies.length,
        ...ours,
        emptyCpuMicros: theirs.cpuMicros,
        emptyP99Ms: theirs.p99Ms,
        ratioToEmpty,
      },
      budgets: { 'at most 3 times an empty route': ratioToEmpty <= 3 },
    };
  });
}

/** Each pod has annotations of its own, and the defaults that the API server adds before it calls a webhook. */
async function reviews({ api }: Stage, pods: Manifest[]): Promise<string[]> {
  const bodies: string[] = [];
  await inParallel(pods, 8, async (each) => {
    const object = await api.in(FLEET_NAMESPACE).create(each, { dryRun: 'All' });
    object.metadata.annotations = {
      ...object.metadata.annotations,
      'podtls.io/lifetime': `${3600 + bodies.length}s`,
      [INJECT_ANNOTATION]: 'true',
    };
    const kind = { group: '', version: 'v1', kind: 'Pod' };
    const request = { uid: randomUUID(), kind, namespace: FLEET_NAMESPACE, operation: 'CREATE', object };
    bodies.push(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }));
  });
  return bodies;
}
