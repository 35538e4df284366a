/** One pod asks for certificates as fast as it can, while the others go on renewing. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ROUTES } from '../../shared/contract/protocol.ts';
import type { Result } from '../result.ts';
import { cycle, inParallel, interleaved, median, percentile } from '../sampling.ts';
import { Client } from './client.ts';
import { Crowd, type Sidecar } from './crowd.ts';
import { startIssuer } from './programs.ts';
import { askCertificate, credentialBody, csrFor } from './protocol.ts';
import type { NodeBinary, Stage } from './stage.ts';

const FLOOD_CONNECTIONS = 256;
const ROUNDS = 3;

export async function flood(stage: Stage, node: NodeBinary): Promise<Result> {
  const issuer = await startIssuer(stage, node);
  const crowd = new Crowd([issuer]);
  await crowd.join(await stage.fleet.take(stage.pods));
  const [culprit, ...others] = crowd.sidecars as [Sidecar, ...Sidecar[]];
  const connect = (): Client => new Client(issuer.server.port, issuer.peer);
  const [flooder, bystanders] = [connect(), connect()];
  const body = credentialBody(culprit.pod, await csrFor(culprit.offer));

  const tally = { issued: 0, throttled: 0, other: 0 };
  async function floodCall(): Promise<void> {
    const answer = await flooder.post(ROUTES.credential, body, culprit.pod.token).catch(() => undefined);
    const { status, retryAfter } = answer ?? {};
    tally[status === 200 ? 'issued' : status === 429 && retryAfter ? 'throttled' : 'other']++;
  }

  async function measure(flooded: boolean) {
    let flooding = flooded;
    const floods = Array.from({ length: FLOOD_CONNECTIONS }, async () => {
      while (flooding) await floodCall();
    });
    const latencies: number[] = [];
    try {
      for (const { pod, offer } of cycle(others, Math.ceil(stage.requests / 20))) {
        const csr = await csrFor(offer);
        latencies.push(...(await inParallel([pod], 1, () => askCertificate(bystanders, pod, csr))));
        await sleep(2);
      }
    } finally {
      flooding = false;
      await Promise.all(floods);
    }
    return { p50: median(latencies), p99: percentile(latencies, 0.99) };
  }

  const began = performance.now();
  await measure(true);
  const medianOf = await interleaved([false, true], ROUNDS, measure);
  const { burst, perSecond } = stage.issuer.settings.perPod;
  const allowed = burst + (perSecond * (performance.now() - began)) / 1000;
  crowd.leave();

  const [calm, flooded] = [medianOf(false), medianOf(true)];
  return {
    name: 'flood',
    node: node.major,
    figures: {
      pods: others.length + 1,
      floodIssued: tally.issued,
      floodAllowed: allowed,
      floodThrottled: tally.throttled,
      floodOtherAnswers: tally.other,
      calmP50Ms: calm.p50,
      floodedP50Ms: flooded.p50,
      calmP99Ms: calm.p99,
      floodedP99Ms: flooded.p99,
    },
  };
}
