import { readdirSync } from 'node:fs';
import { memoryMiB, procFile } from '../../bench/usage.ts';
import type { Cluster } from './cluster.ts';
import { podsOf } from './disrupt.ts';

/** The most that any present replica has had resident, in MiB, Node's own code included. */
export async function peakMemoryOf(cluster: Cluster, component: 'issuer' | 'webhook'): Promise<number> {
  const uids = (await podsOf(cluster, component)).map(({ metadata }) => metadata.uid);
  const peaks = readdirSync('/proc')
    .map(Number)
    .filter((pid) => pid && procFile(pid, 'cmdline').includes(`/app/${component}.cjs`))
    .filter((pid) => uids.some((uid) => procFile(pid, 'mountinfo').includes(uid)))
    .map((pid) => memoryMiB(pid, 'VmHWM'));
  if (peaks.length === 0) throw new Error(`no ${component} is running`);
  return Math.round(Math.max(...peaks));
}
