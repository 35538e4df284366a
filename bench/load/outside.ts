/** Starts a cluster for simulated pods, and `main.ts` inside its network. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { Cluster } from '../../e2e/support/cluster.ts';
import { outsideData } from '../../e2e/support/outside-data.ts';
import { PODTLS_NAMESPACE } from '../../e2e/support/report.ts';
import { tools } from '../../e2e/support/run.ts';
import { RUN_DIR } from '../../e2e/support/settings.ts';
import { buildAddon } from '../../e2e/support/softhsm.ts';
import type { Options } from '../options.ts';
import { progress, type Result } from '../result.ts';
import type { Job } from './stage.ts';

export async function runLoad(options: Options, report: (result: Result) => void): Promise<void> {
  const paths = await tools(...options.node.map((major) => `node-${major}`));
  const nodes = options.node.map((major, index) => ({ major, path: paths[index] ?? '' }));
  if (options.names.includes('cold')) await tools('cfssl');
  // The cluster's network reaches no package registry.
  if (options.names.includes('pkcs11')) await buildAddon();
  const corpus = options.names.includes('admit') ? outsideData('PODTLS_CORPUS') : undefined;

  progress('starting a cluster for simulated pods');
  // With no other controller, thousands of pods and Services cause no work but ours, and the chart starts no pod.
  const flags = { CLUSTER_CONTROLLER_FLAGS: '--controllers=serviceaccount-controller' };
  const cluster = await Cluster.up(join(RUN_DIR, 'cluster-load'), flags);
  await cluster.helm('upgrade', '--install', 'podtls', 'charts/podtls', '-n', PODTLS_NAMESPACE, '--create-namespace');

  const profile = options.profile && resolve(options.profile);
  const job: Job = { ...options, profile, nodes, corpus, dir: cluster.dir };
  const child = spawn(
    'bash',
    ['e2e/cluster/cluster', 'exec', process.execPath, 'node_modules/.cache/bench-load.mjs', JSON.stringify(job)],
    { env: { ...process.env, CLUSTER_DIR: cluster.dir }, stdio: ['ignore', 'pipe', 'inherit'] },
  );
  createInterface(child.stdout).on('line', (line) => report(JSON.parse(line)));
  const [code] = await once(child, 'close');
  if (code !== 0) throw new Error(`the load generator ended with ${code}`);
  if (process.env.E2E_KEEP !== '1') await cluster.down();
}
