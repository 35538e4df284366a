/** The CPU time that the sidecar and its probe take to start, beside an empty Node process. */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { LocalPodtls } from '../../rig/local-podtls.ts';
import type { NodeBinary } from '../load/stage.ts';
import type { Options } from '../options.ts';
import type { Result } from '../result.ts';
import { interleaved } from '../sampling.ts';
import { cpuMicros } from '../usage.ts';
import { type BenchPod, type Child, createPod, launch, logOf } from './processes.ts';
import { secondsUnderLimit } from './throttle.ts';

/** The sidecar's limit in a Guaranteed pod. */
const MILLICORES = 100;

type Usage = Record<'cpuMs' | 'probeCpuMs', number>;

export async function boot(podtls: LocalPodtls, node: NodeBinary, { rounds }: Options): Promise<Result> {
  const medianOf = await interleaved(['empty', 'sidecar'], 2 * rounds + 1, (contender) =>
    contender === 'empty' ? startEmpty(node) : startSidecar(podtls, node),
  );
  const [{ cpuMs, probeCpuMs }, empty] = [medianOf('sidecar'), medianOf('empty')];
  const [ratioToEmpty, ratioWithProbe] = [cpuMs / empty.cpuMs, (cpuMs + probeCpuMs) / empty.cpuMs];
  const limitedOf = await interleaved(['empty', 'sidecar'], rounds, async (contender) => ({
    seconds: await (contender === 'empty' ? emptyUnderLimit(node) : gateUnderLimit(podtls, node)),
  }));
  return {
    name: 'boot',
    node: node.major,
    figures: {
      cpuMs,
      probeCpuMs,
      emptyCpuMs: empty.cpuMs,
      ratioToEmpty,
      ratioWithProbe,
      secondsAt100m: limitedOf('sidecar').seconds,
      emptySecondsAt100m: limitedOf('empty').seconds,
    },
    targets: {
      'at most 2.5 times an empty process': ratioToEmpty <= 2.5,
      'with the probe, at most 3 times': ratioWithProbe <= 3,
    },
  };
}

async function startEmpty(node: NodeBinary): Promise<Usage> {
  const child = launch(node.path, ['-e', 'setInterval(() => {}, 1e6)']);
  return { cpuMs: await cpuAtRest(child).finally(() => child.kill('SIGKILL')), probeCpuMs: 0 };
}

async function startSidecar(podtls: LocalPodtls, node: NodeBinary): Promise<Usage> {
  const pod = await createPod(podtls);
  const child = launch(node.path, pod.sidecar, pod.env);
  try {
    // The kubelet starts the probe at once, so its wait is part of its cost.
    const [probeCpuMs] = await Promise.all([runProbe(node, pod), published(child)]);
    return { cpuMs: await cpuAtRest(child), probeCpuMs };
  } finally {
    child.kill('SIGKILL');
    await pod.remove();
  }
}

function emptyUnderLimit(node: NodeBinary): Promise<number> {
  const child = launch(node.path, ['-e', '0']);
  return secondsUnderLimit(MILLICORES, [child], succeeds(child));
}

/** Until the probe lets the app start. */
async function gateUnderLimit(podtls: LocalPodtls, node: NodeBinary): Promise<number> {
  const pod = await createPod(podtls);
  const [sidecar, probe] = [launch(node.path, pod.sidecar, pod.env), launch(node.path, pod.probe, pod.env)];
  try {
    return await secondsUnderLimit(MILLICORES, [sidecar, probe], succeeds(probe));
  } finally {
    sidecar.kill('SIGKILL');
    await pod.remove();
  }
}

async function succeeds(child: Child): Promise<void> {
  const [code] = await once(child, 'exit');
  if (code !== 0) throw new Error(`${child.spawnargs.join(' ')} exited with ${code}`);
}

async function published(child: Child): Promise<void> {
  for await (const { msg } of logOf(child)) if (msg === 'files published') return;
}

/** A process that has ended is gone from /proc, so the shell times it. */
async function runProbe(node: NodeBinary, { probe, env }: BenchPod): Promise<number> {
  const args = ['--norc', '-c', 'TIMEFORMAT="%3U %3S"; time "$@"', 'probe', node.path, ...probe];
  const { stderr } = await promisify(execFile)('/bin/bash', args, { env });
  return stderr.split(' ').reduce((sum, seconds) => sum + Number(seconds) * 1000, 0);
}

async function cpuAtRest({ pid }: Child): Promise<number> {
  for (let before = -1; before !== cpuMicros(pid); await sleep(300)) before = cpuMicros(pid);
  return cpuMicros(pid) / 1000;
}
