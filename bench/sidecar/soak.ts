/** Whether the sidecar's memory stays flat over a long life. */
import type { LocalPodtls } from '../../rig/local-podtls.ts';
import type { NodeBinary } from '../load/stage.ts';
import type { Result } from '../result.ts';
import { memoryMiB } from '../usage.ts';
import { createPod, launch, logOf } from './processes.ts';

const RENEWALS = 1000;
const FIRST = 10;
/** Its renewal is due after ten polls or eleven. */
const LIFETIME = '16m';

export async function soak(podtls: LocalPodtls, node: NodeBinary): Promise<Result> {
  const pod = await createPod(podtls, { 'podtls.io/lifetime': LIFETIME });
  const child = launch(node.path, ['--require', './bench/sidecar/fast-clock.cjs', ...pod.sidecar], pod.env);
  const sizes: number[] = [];
  let polls = 0;
  try {
    for await (const entry of logOf(child)) {
      if (typeof entry.polls === 'number') polls = entry.polls;
      if (entry.msg === 'files published' && sizes.push(memoryMiB(child.pid, 'RssAnon')) > RENEWALS) break;
    }
  } finally {
    child.kill('SIGKILL');
    await pod.remove();
  }
  const [firstMiB = 0, lastMiB = 0] = [sizes[FIRST], sizes[RENEWALS]];
  const growthMiB = lastMiB - firstMiB;
  return {
    name: 'soak',
    node: node.major,
    figures: { renewals: RENEWALS, polls, firstMiB, lastMiB, growthMiB, mostMiB: Math.max(...sizes.slice(FIRST)) },
    budgets: { 'flat: at most 2 MiB more than after ten renewals': growthMiB <= 2 },
  };
}
