/** The benchmarks of the sidecar as a process, which need no cluster. */
import { tools } from '../../e2e/support/run.ts';
import type { Options } from '../options.ts';
import { failed, progress, type Result } from '../result.ts';
import { boot } from './boot.ts';
import { startPodtls } from './processes.ts';
import { soak } from './soak.ts';

export async function runProcesses(options: Options, report: (result: Result) => void): Promise<void> {
  const paths = await tools(...options.node.map((major) => `node-${major}`));
  const podtls = await startPodtls();
  for (const [name, benchmark] of Object.entries({ boot, soak })) {
    if (!options.names.includes(name)) continue;
    for (const [index, major] of options.node.entries()) {
      progress(`${name}, Node ${major}`);
      report(
        await benchmark(podtls, { major, path: paths[index] ?? '' }, options).catch((error) => failed(name, error)),
      );
    }
  }
  await podtls.stop();
}
