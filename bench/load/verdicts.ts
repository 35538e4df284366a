/** The issuer's writes to pods: from their start through the rehearsal, for a later renewal, and while they are idle. */
import { setTimeout as sleep } from 'node:timers/promises';
import { prefixed, progress, type Result } from '../result.ts';
import { memoryMiB } from '../usage.ts';
import { App } from './app.ts';
import { Crowd } from './crowd.ts';
import { startIssuer } from './programs.ts';
import { type NodeBinary, podStatusPatches, type Stage } from './stage.ts';
import { watchVerdicts } from './stored-verdicts.ts';

/** Few, so that each app starts soon after its files are there, also on a busy machine. */
const STARTING_AT_ONCE = 8;
/** A real fleet's renewals are spread over an hour and a half. */
const RENEWALS_PER_SECOND = 50;

export async function verdicts(stage: Stage, node: NodeBinary): Promise<Result> {
  const { fleet } = stage;
  await fleet.resize(0);
  const pods = await fleet.resize(stage.pods);
  const stored = await watchVerdicts(stage);
  const issuers = [await startIssuer(stage, node), await startIssuer(stage, node)];
  const crowd = new Crowd(issuers);
  let apps = 0;

  /** `kubeletPatches` of the requests that the API server counts are ours. */
  async function count(name: string, act: () => Promise<unknown>, kubeletPatches = 0) {
    progress(`verdicts: ${name}`);
    const before = await podStatusPatches(stage);
    await act();
    await stored.allStored(crowd);
    const after = await podStatusPatches(stage);
    const figures = {
      writesPerPod: (after.stored - before.stored - kubeletPatches) / pods.length,
      mostWritesToOnePod: Math.max(0, ...stored.takeWrites()),
      refusedWritesPerPod: (after.refused - before.refused) / pods.length,
    };
    progress(JSON.stringify(figures));
    return figures;
  }

  const newApp = (): App => new App({ rehearses: true, rereads: apps++ % 2 === 0 });
  const start = await count('start', () => crowd.join(pods, { newApp, kubelet: fleet }, STARTING_AT_ONCE), pods.length);
  const renewal = await count('renewal', async () => {
    for (const { app } of crowd.sidecars) {
      app?.renewNow();
      await sleep(1000 / RENEWALS_PER_SECOND);
    }
  });
  const idle = await count('idle', () => sleep(stage.idle * 1000));
  const privateMiB = Math.max(...issuers.map(({ server }) => memoryMiB(server.pid, 'RssAnon')));
  crowd.leave();
  stored.stop();

  const phases = Object.entries({ start, renewal, idle });
  return {
    name: 'verdicts',
    node: node.major,
    figures: {
      pods: pods.length,
      ...Object.assign({}, ...phases.map(([name, figures]) => prefixed(name, figures))),
      privateMiB,
    },
    budgets: {
      'at most three writes to a pod through its rehearsal': start.mostWritesToOnePod <= 3,
      'at most two writes to a pod for a renewal': renewal.mostWritesToOnePod <= 2,
      'no write while idle': idle.writesPerPod + idle.refusedWritesPerPod === 0,
    },
  };
}
