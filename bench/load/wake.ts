/** A Service appears that selects a few pods among thousands. */

import { eventually } from '../../e2e/support/eventually.ts';
import type { Result } from '../result.ts';
import { Crowd } from './crowd.ts';
import { FLEET_NAMESPACE, TEAM_SIZE } from './fleet.ts';
import { startIssuer } from './programs.ts';
import type { NodeBinary, Stage } from './stage.ts';

const TEAM = 'team-3';

export async function wake(stage: Stage, node: NodeBinary): Promise<Result> {
  const pods = await stage.fleet.take(stage.pods);
  const issuer = await startIssuer(stage, node);
  const crowd = new Crowd([issuer]);
  await crowd.join(pods);
  await crowd.held();

  const before = await issuer.metric('podtls_poll_wakeups_total');
  const began = performance.now();
  await stage.fleet.addService(TEAM, { team: TEAM });
  await eventually(() => crowd.changed.length >= TEAM_SIZE, { interval: 1 });
  const reissuedMs = performance.now() - began;
  await crowd.held();
  const wokenPolls = (await issuer.metric('podtls_poll_wakeups_total')) - before;
  crowd.leave();
  await stage.api.in(FLEET_NAMESPACE).delete('Service', TEAM);

  const selected = pods.filter(({ team }) => team === TEAM).map(({ name }) => name);
  return {
    name: 'wake',
    node: node.major,
    figures: {
      pods: pods.length,
      selectedPods: selected.length,
      wokenPolls,
      reissuedPods: crowd.changed.length,
      reissuedMs,
    },
  };
}
