/** The benchmark of the sidecar as a process, which needs no cluster. */
import { tools } from '../../e2e/support/run.ts';
import type { Options } from '../options.ts';
import { failed, progress, type Result } from '../result.ts';
import { startPodtls } from './processes.ts';
import { soak } from './soak.ts';

export async function runSoak(options: Options, report: (result: Result) => void): Promise<void> {
  const paths = await tools(...options.node.map((major) => `node-${major}`));
  const podtls = await startPodtls();
  for (const [index, major] of options.node.entries()) {
    progress(`soak, Node ${major}`);
    report(await soak(podtls, { major, path: paths[index] ?? '' }).catch((error) => failed('soak', error)));
  }
  await podtls.stop();
}
