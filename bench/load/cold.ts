/** A new pod's whole exchange: a new connection, its token's check, and both steps. */
import type { Result } from '../result.ts';
import { inParallel, interleaved, percentile } from '../sampling.ts';
import { Client } from './client.ts';
import type { Member } from './fleet.ts';
import { type Podtls, type Running, startCfssl, startIssuer } from './programs.ts';
import { askCertificate, askCfssl, askOffer, csrFor } from './protocol.ts';
import { issuerRequests, type Stage } from './stage.ts';

const AT_ONCE = 16;
const WARM_UP_ROUNDS = 3;

export async function cold(stage: Stage): Promise<Result[]> {
  const pods = await stage.fleet.take(stage.pods);
  const perRound = Math.floor(pods.length / (stage.rounds + WARM_UP_ROUNDS));
  const issuers: Podtls[] = [];
  for (const node of stage.nodes) issuers.push(await startIssuer(stage, node));
  const cfssl = await startCfssl(stage);

  let latestCsr = '';
  async function exchange(contender: Running, pod: Member): Promise<number> {
    const client = new Client(contender.server.port, contender.peer);
    if (contender === cfssl) {
      await askCfssl(client, latestCsr);
    } else {
      const csr = await csrFor(await askOffer(client, pod));
      await askCertificate(client, pod, csr);
      latestCsr = csr;
    }
    client.close();
    return client.connections;
  }

  // Each round takes pods that the issuers have not seen.
  async function measure(contender: Running, round: number) {
    const newcomers = pods.slice(round * perRound, (round + 1) * perRound);
    const before = await issuerRequests(stage);
    let connections = 0;
    const [cpu, latencies] = await contender.server.cpuDuring(() =>
      inParallel(newcomers, AT_ONCE, async (pod) => {
        const opened = await exchange(contender, pod);
        connections += opened;
      }),
    );
    return {
      cpuMicros: cpu / perRound,
      p99Ms: percentile(latencies, 0.99),
      connectionsPerPod: connections / perRound,
      tokenReviewsPerPod: ((await issuerRequests(stage)).tokenReviews - before.tokenReviews) / perRound,
    };
  }
  const contenders = [...issuers, cfssl];
  await interleaved(contenders, WARM_UP_ROUNDS, measure);
  const medianOf = await interleaved(contenders, stage.rounds, (each, round) => measure(each, round + WARM_UP_ROUNDS));

  return issuers.map((issuer) => {
    const [ours, theirs] = [medianOf(issuer), medianOf(cfssl)];
    return {
      name: 'cold',
      node: issuer.node,
      figures: { ...ours, cfsslCpuMicros: theirs.cpuMicros, ratioToCfssl: theirs.cpuMicros / ours.cpuMicros },
      budgets: { 'less CPU for a new pod than cfssl': ours.cpuMicros < theirs.cpuMicros },
    };
  });
}
