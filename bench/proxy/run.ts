/** `podtls.io/proxy` and `podtls.io/connect` beside HAProxy. It needs no cluster: the issuer runs in this process, and is idle while we measure. */
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { run, tools } from '../../e2e/support/run.ts';
import { NAMESPACES } from '../../kube/resources.ts';
import { type LocalPodtls, startLocalPodtls } from '../../rig/local-podtls.ts';
import { INJECTION_ENABLED, INJECTION_LABEL } from '../../shared/contract/names.ts';
import { LOOPBACK, type Server, stopServers } from '../load/server.ts';
import type { Options } from '../options.ts';
import { failed, prefixed, progress, type Result } from '../result.ts';
import { interleaved } from '../sampling.ts';
import { type Direction, NAMESPACE, startHaproxy, startServer, startSidecar, unusedPort } from './contenders.ts';
import { peakMiB, stalled } from './memory.ts';

interface Load {
  size: number;
  /** Each request on a connection of its own, for which wrk offers to resume its last session. */
  close?: boolean;
  connections?: number;
}

const LEAST_RATIO = 0.7;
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
    for (const direction of ['proxy', 'connect'] as const) {
      progress(`${direction}, Node ${node}`);
      const dir = mkdtempSync(join(tmpdir(), 'podtls-bench-'));
      mkdirSync(join(dir, 'log'));
      report(await compare(podtls, node, direction, options.rounds, dir).catch((error) => failed(direction, error)));
      await stopServers();
      rmSync(dir, { recursive: true });
    }
  }
  await podtls.stop();
}

async function compare(
  podtls: LocalPodtls,
  node: number,
  direction: Direction,
  rounds: number,
  dir: string,
): Promise<Result> {
  const sizes = Object.values(LOADS).map(({ size }) => size);
  const start = (serverPort: number) => startSidecar(podtls, node, direction, serverPort, dir);
  const serverPort = await unusedPort();
  const sidecar = await start(serverPort);
  await startServer(serverPort, sizes, direction === 'connect' ? sidecar.files : undefined, dir);
  const haproxy = await startHaproxy(sidecar.files, direction, serverPort, dir);
  const [figures, budgets]: [Result['figures'], Record<string, boolean>] = [{}, {}];

  for (const [name, load] of Object.entries(LOADS)) {
    await cpuPerRequest(sidecar.server, direction, load, 3);
    const of = await interleaved([sidecar.server, haproxy], rounds, async (server) => ({
      micros: await cpuPerRequest(server, direction, load, 2),
    }));
    const ratio = of(haproxy).micros / of(sidecar.server).micros;
    figures[`${name}CpuMicros`] = of(sidecar.server).micros;
    figures[`${name}HaproxyCpuMicros`] = of(haproxy).micros;
    figures[`${name}RatioToHaproxy`] = ratio;
    budgets[`${name}: ${LEAST_RATIO} of HAProxy's requests per CPU-second`] = ratio >= LEAST_RATIO;
  }

  // One more connection would be over the limit, and wrk opens one to try the port.
  await cpuPerRequest(sidecar.server, direction, { ...LOADS.scrape, connections: sidecar.maxConnections - 1 }, 20);
  const busy = peakMiB(sidecar);
  const slowClients = await stalled(start, direction, 'server');
  const slowServer = await stalled(start, direction, 'clients');
  const { limitMiB, maxConnections } = sidecar;
  Object.assign(
    figures,
    { busyPeakMiB: busy },
    prefixed('slowClients', slowClients),
    prefixed('slowServer', slowServer),
  );
  budgets[`${maxConnections} connections within ${limitMiB} MiB`] =
    Math.max(busy, slowClients.peakMiB, slowServer.peakMiB) < limitMiB;
  return { name: direction, node, figures: { ...figures, loadAverage: loadavg()[0] ?? 0 }, budgets };
}

async function cpuPerRequest(
  server: Server,
  direction: Direction,
  { size, close, connections = 32 }: Load,
  seconds: number,
): Promise<number> {
  const wrk = [...(await tools('wrk')), '-t1', `-c${connections}`, `-d${seconds}s`, '--timeout=60s'];
  const argv = [
    ...wrk,
    ...(close ? ['-H', 'Connection: close'] : []),
    `${direction === 'proxy' ? 'https' : 'http'}://${LOOPBACK}:${server.port}/${size}`,
  ];
  const [micros, output] = await server.cpuDuring(() => run(argv));
  const requests = Number(/(\d+) requests in/.exec(output)?.[1]);
  if (!requests || /Non-2xx|Socket errors/.test(output)) throw new Error(`requests failed: ${output}`);
  return micros / requests;
}
