/** One of two replicas is killed, while certificates are being renewed. */
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../e2e/support/eventually.ts';
import type { Result } from '../result.ts';
import { Crowd } from './crowd.ts';
import { startIssuer } from './programs.ts';
import type { NodeBinary, Stage } from './stage.ts';

/** Every pod's renewal falls within this time, as if certificates lasted 90 s. */
const RENEWAL_SPREAD_MS = 60_000;
/** How long the Service goes on sending new connections to the dead replica. */
const ENDPOINT_LAG_MS = 1000;

export async function failover(stage: Stage, node: NodeBinary): Promise<Result> {
  const pods = await stage.fleet.take(stage.pods);
  const [doomed, survivor] = await Promise.all([startIssuer(stage, node), startIssuer(stage, node)]);
  const crowd = new Crowd([doomed, survivor], () => Math.random() * RENEWAL_SPREAD_MS);
  await crowd.join(pods);

  const moving = crowd.sidecars.filter(({ client }) => client.port === doomed.server.port).length;
  crowd.renewalDelaysMs.length = 0;
  const killedAt = Date.now();
  await doomed.server.stop('SIGKILL');
  await sleep(ENDPOINT_LAG_MS);
  crowd.replicas = [survivor];
  await eventually(() => crowd.returnedAt.length >= moving);
  const overdueMs = crowd.sidecars.map(({ renewAt }) => Date.now() - renewAt);
  crowd.leave();

  const arrivals = crowd.returnedAt;
  const busiestSecond = Math.max(
    ...arrivals.map((at) => arrivals.filter((other) => other >= at && other < at + 1000).length),
  );
  const latestRenewalMs = Math.max(...crowd.renewalDelaysMs, ...overdueMs);
  return {
    name: 'failover',
    node: node.major,
    figures: {
      pods: pods.length,
      movedPods: moving,
      allMovedSeconds: (Math.max(...arrivals) - killedAt) / 1000,
      mostArrivalsInOneSecond: busiestSecond,
      refusals: crowd.refusals.length,
      renewalsMeanwhile: crowd.renewalDelaysMs.length,
      renewalCallsRepeated: crowd.brokenRenewals,
      latestRenewalSeconds: latestRenewalMs / 1000,
    },
  };
}
