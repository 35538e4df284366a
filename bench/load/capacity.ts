/** More pods come than a replica is set to hold. */
import { eventually } from '../../e2e/support/eventually.ts';
import type { Result } from '../result.ts';
import { memoryMiB } from '../usage.ts';
import { Crowd } from './crowd.ts';
import { startIssuer } from './programs.ts';
import type { NodeBinary, Stage } from './stage.ts';

export async function capacity(stage: Stage, node: NodeBinary): Promise<Result> {
  const pods = await stage.fleet.take(stage.pods);
  const maxPolls = Math.round(pods.length * 0.8);
  const issuer = await startIssuer(stage, node, { maxPolls });
  const crowd = new Crowd([issuer]);
  await crowd.join(pods.slice(0, maxPolls));
  await crowd.held();

  const surplus = pods.slice(maxPolls);
  for (const pod of surplus) crowd.arrive(pod);
  await eventually(() => crowd.refusals.length >= 2 * surplus.length);
  const heldPolls = await issuer.metric('podtls_held_polls');
  const peakResidentMiB = memoryMiB(issuer.server.pid, 'VmHWM');

  const began = performance.now();
  crowd.leave(2 * surplus.length);
  await eventually(() => crowd.changed.length >= surplus.length, { interval: 50 });
  const surplusServedSeconds = (performance.now() - began) / 1000;
  crowd.leave();

  const { refusals } = crowd;
  const withRetryAfter = refusals.filter(({ status, retryAfter }) => status === 503 && Number(retryAfter) > 0).length;
  return {
    name: 'capacity',
    node: node.major,
    figures: {
      pods: pods.length,
      maxPolls,
      heldPolls,
      refusals: refusals.length,
      withRetryAfter,
      peakResidentMiB,
      surplusServedSeconds,
    },
  };
}
