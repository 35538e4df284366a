/** What the sidecar costs a real pod, beside a Node process that does nothing. */
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Manifest } from '../../e2e/support/api.ts';
import type { Namespace } from '../../e2e/support/namespace.ts';
import { milliUnits } from '../../shared/values/quantity.ts';
import type { Options } from '../options.ts';
import type { Result } from '../result.ts';
import { median } from '../sampling.ts';
import { cpuMicros, memoryMiB, procFile } from '../usage.ts';
import type { Makers } from './contenders.ts';

const PODS_OF_EACH = 3;
const SAMPLE_MS = 10;

interface Watched {
  node: number;
  /** The container's first process. */
  pid: number;
  startCpuMs: number;
  /** The most that its Node processes held together, and the same with the pages of their program counted once. */
  peakPrivateMiB: number;
  peakMiB: number;
}

export async function sidecar(namespace: Namespace, makers: Makers, { node: nodes, idle }: Options): Promise<Result[]> {
  const [sidecars, empties]: [Watched[], Watched[]] = [[], []];
  let limitMiB = 0;
  for (let round = 0; round < PODS_OF_EACH; round++) {
    for (const node of nodes) {
      const manifest = await makers.injected(`sidecar-${node}-${round}`, node);
      limitMiB = milliUnits(manifest.spec.initContainers[0].resources.limits.memory) / 1000 / 2 ** 20;
      sidecars.push(await watchStart(namespace, manifest, node));
      empties.push(await watchStart(namespace, makers.emptyNode(`empty-${node}-${round}`, node), node));
    }
  }
  const cpuBefore = new Map(sidecars.map(({ pid }) => [pid, cpuMicros(pid)]));
  await sleep(idle * 1000);

  return nodes.map((node) => {
    const typical = (all: Watched[], read: (one: Watched) => number): number =>
      median(all.filter((one) => one.node === node).map(read));
    const privateOf = ({ pid }: Watched): number => memoryMiB(pid, 'RssAnon');
    const [privateMiB, emptyPrivateMiB] = [typical(sidecars, privateOf), typical(empties, privateOf)];
    const idleMillicores = typical(sidecars, ({ pid }) => cpuMicros(pid) - (cpuBefore.get(pid) ?? 0)) / idle / 1000;
    const peakMiB = typical(sidecars, (one) => one.peakMiB);
    return {
      name: 'sidecar',
      node,
      figures: {
        privateMiB,
        emptyPrivateMiB,
        extraMiB: privateMiB - emptyPrivateMiB,
        idleMillicores,
        startCpuMs: typical(sidecars, (one) => one.startCpuMs),
        peakPrivateMiB: typical(sidecars, (one) => one.peakPrivateMiB),
        peakWithProgramMiB: peakMiB,
        limitMiB,
      },
      budgets: { 'at most 6 MiB more than an empty Node process': privateMiB - emptyPrivateMiB <= 6 },
    };
  });
}

/** Starts a pod, and samples the memory of its Node processes, the probe among them, until it is ready. */
async function watchStart(namespace: Namespace, manifest: Manifest, node: number): Promise<Watched> {
  const earlier = new Set(allPids());
  const { name, uid } = (await namespace.create(manifest)).metadata;
  const own = (): number[] =>
    allPids().filter(
      (pid) =>
        !earlier.has(pid) &&
        procFile(pid, 'cmdline').startsWith('/nodejs/') &&
        procFile(pid, 'mountinfo').includes(uid),
    );
  const peak = { peakPrivateMiB: 0, peakMiB: 0 };
  const sampler = setInterval(() => {
    const pids = own();
    const privateMiB = pids.reduce((sum, pid) => sum + memoryMiB(pid, 'RssAnon'), 0);
    peak.peakPrivateMiB = Math.max(peak.peakPrivateMiB, privateMiB);
    peak.peakMiB = Math.max(peak.peakMiB, ...pids.map((pid) => privateMiB + memoryMiB(pid, 'RssFile')));
  }, SAMPLE_MS);
  await namespace.ready(name).finally(() => clearInterval(sampler));
  const [pid] = own();
  if (!pid) throw new Error(`pod ${name} has no Node process`);
  return { node, pid, startCpuMs: cpuMicros(pid) / 1000, ...peak };
}

function allPids(): number[] {
  return readdirSync('/proc').map(Number).filter(Boolean);
}
