/** The benchmarks that start real pods, on a cluster with the chart installed. */
import { join } from 'node:path';
import { Cluster } from '../../e2e/support/cluster.ts';
import { podtlsImage } from '../../e2e/support/podtls-image.ts';
import { installPodtls, uninstallPodtls } from '../../e2e/support/release.ts';
import { RUN_DIR } from '../../e2e/support/settings.ts';
import type { Options } from '../options.ts';
import { failed, progress, type Result } from '../result.ts';
import { contenders } from './contenders.ts';
import { sidecar } from './sidecar.ts';
import { start } from './start.ts';

export async function runPods(options: Options, report: (result: Result) => void): Promise<void> {
  progress('starting a cluster for real pods');
  const cluster = await Cluster.up(join(RUN_DIR, 'cluster-pods'));
  await uninstallPodtls(cluster);
  await installPodtls(cluster, { image: await podtlsImage({ nodeVersion: options.node.at(-1) }) });
  const namespace = await cluster.namespace({ prefix: 'bench' });
  const makers = await contenders(namespace, options.node);

  for (const [name, benchmark] of Object.entries({ start, sidecar })) {
    if (!options.names.includes(name)) continue;
    progress(name);
    const results = await benchmark(namespace, makers, options).catch((error) => [failed(name, error)]);
    for (const result of results) report(result);
  }
  await cluster.delete('Namespace', namespace.name);
}
