/** `podtls.io/proxy` beside HAProxy. It needs no cluster: the issuer runs in this process, and is idle while we measure. */
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { run, tools } from '../../e2e/support/run.ts';
import { NAMESPACES } from '../../kube/resources.ts';
import { type LocalPodtls, startLocalPodtls } from '../../rig/local-podtls.ts';
import { INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { LOOPBACK, type Server, stopServers } from '../load/server.ts';
import type { Options } from '../options.ts';
import { failed, progress, type Result } from '../result.ts';
import { interleaved } from '../sampling.ts';
import { NAMESPACE, startApp, startHaproxy, startSidecar } from './contenders.ts';
import { CONNECTIONS, peakMiB, stalledMiB } from './memory.ts';

interface Load {
  size: number;
  /** Each request on a connection of its own, for which wrk offers to resume its last session. */
  close?: boolean;
  connections?: number;
}

const LOADS = {
  small: { size: 1024 },
  scrape: { size: 64 * 1024 },
  bulk: { size: 2 ** 20 },
  connect: { size: 1024, close: true },
} satisfies Record<string, Load>;

export async function runProxy(options: Options, report: (result: Result) => void): Promise<void> {
  const podtls = await startLocalPodtls();
  const labels = { [INJECTION_LABEL]: INJECTION_ENABLED };
  podtls.cluster.put(NAMESPACES, { metadata: { name: NAMESPACE, labels } });
  for (const node of options.node) {
    progress(`proxy, Node ${node}`);
    const dir = mkdtempSync(join(tmpdir(), 'podtls-bench-'));
    mkdirSync(join(dir, 'log'));
    report(await compare(podtls, node, options.rounds, dir).catch((error) => failed('proxy', error)));
    await stopServers();
    rmSync(dir, { recursive: true });
  }
  await podtls.stop();
}

async function compare(podtls: LocalPodtls, node: number, rounds: number, dir: string): Promise<Result> {
  const sizes = Object.values(LOADS).map(({ size }) => size);
  const app = await startApp(sizes, dir);
  const start = (appPort: number) => startSidecar(podtls, node, appPort, dir);
  const sidecar = await start(app.port);
  const haproxy = await startHaproxy(sidecar.files, app.port, dir);
  const result: Result = { name: 'proxy', node, figures: {} };

  for (const [name, load] of Object.entries(LOADS)) {
    await cpuPerRequest(sidecar.server, load, 3);
    const of = await interleaved([sidecar.server, haproxy], rounds, async (server) => ({
      micros: await cpuPerRequest(server, load, 2),
    }));
    const ratio = of(haproxy).micros / of(sidecar.server).micros;
    result.figures[`${name}CpuMicros`] = of(sidecar.server).micros;
    result.figures[`${name}HaproxyCpuMicros`] = of(haproxy).micros;
    result.figures[`${name}RatioToHaproxy`] = ratio;
  }

  await cpuPerRequest(sidecar.server, { ...LOADS.scrape, connections: CONNECTIONS }, 20);
  const memory = {
    busyPeakMiB: peakMiB(sidecar),
    slowClientsPeakMiB: await stalledMiB(start, 'app'),
    slowAppPeakMiB: await stalledMiB(start, 'clients'),
  };
  Object.assign(result.figures, memory, { limitMiB: sidecar.limitMiB, loadAverage: loadavg()[0] });
  return result;
}

async function cpuPerRequest(
  server: Server,
  { size, close, connections = 32 }: Load,
  seconds: number,
): Promise<number> {
  const wrk = [...(await tools('wrk')), '-t1', `-c${connections}`, `-d${seconds}s`, '--timeout=60s'];
  const argv = [...wrk, ...(close ? ['-H', 'Connection: close'] : []), `https://${LOOPBACK}:${server.port}/${size}`];
  const [micros, output] = await server.cpuDuring(() => run(argv));
  const requests = Number(/(\d+) requests in/.exec(output)?.[1]);
  if (!requests || /Non-2xx|Socket errors/.test(output)) throw new Error(`requests failed: ${output}`);
  return micros / requests;
}
