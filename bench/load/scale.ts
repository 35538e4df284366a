/** One replica with many pods, beside the same with a tenth of them. */
import { setTimeout as sleep } from 'node:timers/promises';
import { prefixed, type Result } from '../result.ts';
import { interleaved } from '../sampling.ts';
import { cpuMicros, memoryMiB } from '../usage.ts';
import { App } from './app.ts';
import { Crowd } from './crowd.ts';
import type { Member } from './fleet.ts';
import { startIssuer } from './programs.ts';
import { issuerRequests, type NodeBinary, type Stage } from './stage.ts';
import { watchVerdicts } from './stored-verdicts.ts';

const MOST_ROUNDS = 3;

export async function scale(stage: Stage): Promise<Result[]> {
  const atSize = async (count: number) => {
    const pods = await stage.fleet.resize(count);
    return interleaved(stage.nodes, Math.min(stage.rounds, MOST_ROUNDS), (node) => measure(stage, node, pods));
  };
  const [largeOf, smallOf] = [await atSize(stage.pods), await atSize(Math.round(stage.pods / 10))];

  return stage.nodes.map((node) => {
    const [small, large] = [smallOf(node), largeOf(node)];
    const morePods = large.pods - small.pods;
    const marginalKiBPerPod = ((large.privateMiB - small.privateMiB) * 1024) / morePods;
    // A pod polls once a minute, so one request for each poll would show as 1.
    const idleApiRequestsPerPodMinute = (large.idleApiRequestsPerMinute - small.idleApiRequestsPerMinute) / morePods;
    return {
      name: 'scale',
      node: node.major,
      figures: {
        ...prefixed('small', small),
        ...prefixed('large', large),
        marginalKiBPerPod,
        idleApiRequestsPerPodMinute,
      },
    };
  });
}

async function measure(stage: Stage, node: NodeBinary, pods: Member[]) {
  const stored = await watchVerdicts(stage);
  const launched = performance.now();
  const issuer = await startIssuer(stage, node);
  const { server } = issuer;
  const startSeconds = (performance.now() - launched) / 1000;
  const startCpuSeconds = cpuMicros(server.pid) / 1e6;

  const crowd = new Crowd([issuer]);
  const atStart = await issuerRequests(stage);
  const began = performance.now();
  const [joinCpu] = await server.cpuDuring(() =>
    crowd.join(pods, { newApp: () => new App({}), kubelet: stage.fleet }).then(() => crowd.held()),
  );
  const joinSeconds = (performance.now() - began) / 1000;

  await stored.allStored(crowd);
  const joined = await issuerRequests(stage);
  const idleSeconds = stage.idle / 10;
  const [idleCpu] = await server.cpuDuring(() => sleep(idleSeconds * 1000));
  const atEnd = await issuerRequests(stage);
  const memory = { privateMiB: memoryMiB(server.pid, 'RssAnon'), peakResidentMiB: memoryMiB(server.pid, 'VmHWM') };
  crowd.leave();
  stored.stop();
  await server.stop();

  const tokenReviews = atEnd.tokenReviews - atStart.tokenReviews;
  return {
    pods: pods.length,
    startSeconds,
    startCpuSeconds,
    joinSeconds,
    joinCpuSeconds: joinCpu / 1e6,
    ...memory,
    idleMillicores: idleCpu / idleSeconds / 1000,
    tokenReviewsPerPod: tokenReviews / pods.length,
    otherApiRequestsPerPod: (joined.all - atStart.all - tokenReviews) / pods.length,
    idleApiRequestsPerMinute: ((atEnd.all - joined.all) * 60) / idleSeconds,
  };
}
