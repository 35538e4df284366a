/** Four replicas and four times the pods of `scale`. They join in quarters, and one replica is killed in the middle. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { eventually } from '../../e2e/support/eventually.ts';
import { ISSUER_CA_KEY, TRUST_CONFIG_MAP } from '../../shared/contract/names.ts';
import type { Result } from '../result.ts';
import { cpuMicros, memoryMiB } from '../usage.ts';
import type { Order, Tally } from './crowd-process.ts';
import { FLEET_NAMESPACE, type Member } from './fleet.ts';
import { type Podtls, startIssuer } from './programs.ts';
import { issuerRequests, type NodeBinary, type Stage } from './stage.ts';

const REPLICAS = 4;
const GENERATORS = 2;
const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);

export async function largest(stage: Stage, node: NodeBinary): Promise<Result> {
  const pods = await stage.fleet.take(REPLICAS * stage.pods);
  let replicas: Podtls[] = [];
  // Three replicas must hold them all.
  const settings = { maxPolls: Math.ceil(stage.pods * 1.5) };
  for (let count = 0; count < REPLICAS; count++) replicas.push(await startIssuer(stage, node, settings));
  const ofEach = (read: (pid: number) => number): number[] => replicas.map(({ server }) => read(server.pid));
  const startCpuSeconds = Math.max(...ofEach(cpuMicros)) / 1e6;
  const startMiB = Math.max(...ofEach((pid) => memoryMiB(pid, 'RssAnon')));

  const ca = (await stage.api.in(FLEET_NAMESPACE).get('ConfigMap', TRUST_CONFIG_MAP)).data[ISSUER_CA_KEY];
  const generators = Array.from({ length: GENERATORS }, () => fork('node_modules/.cache/bench-crowd.mjs'));
  const order = (joining: Member[]): Promise<Tally[]> =>
    Promise.all(
      generators.map(async (child, place) => {
        const [ports, servername = ''] = [replicas.map(({ server }) => server.port), replicas[0]?.peer.servername];
        child.send({
          ca,
          servername,
          ports,
          pods: joining.filter((_, index) => index % GENERATORS === place),
        } satisfies Order);
        const [tally] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
        if (!child.connected) throw new Error('a load generator has ended');
        return tally;
      }),
    );
  const polls = (): Promise<number[]> => Promise.all(replicas.map(({ metric }) => metric('podtls_held_polls')));
  const allHeld = (count: number): Promise<unknown> =>
    eventually(async () => sum(await polls()) >= count, { timeout: 300_000, interval: 250 });

  /** Gives the replicas' CPU time for each pod. */
  async function joinQuarter(quarter: number): Promise<number> {
    const before = sum(ofEach(cpuMicros));
    await order(pods.slice(quarter * stage.pods, (quarter + 1) * stage.pods));
    await allHeld((quarter + 1) * stage.pods);
    return (sum(ofEach(cpuMicros)) - before) / stage.pods;
  }

  try {
    const atStart = await issuerRequests(stage);
    const cpu = [await joinQuarter(0), await joinQuarter(1)];
    const [doomed, ...survivors] = replicas;
    const killedAt = performance.now();
    await doomed?.server.stop('SIGKILL');
    replicas = survivors;
    await order([]);
    await allHeld(2 * stage.pods);
    const allMovedSeconds = (performance.now() - killedAt) / 1000;
    cpu.push(await joinQuarter(2), await joinQuarter(3));

    const tallies = await order([]);
    const refusals = sum(tallies.map((tally) => tally.refusals));
    const privateMiB = ofEach((pid) => memoryMiB(pid, 'RssAnon'));
    return {
      name: 'largest',
      node: node.major,
      figures: {
        pods: pods.length,
        startCpuSeconds,
        startMiB,
        ...Object.fromEntries(cpu.map((micros, quarter) => [`cpuMicrosPerPod.quarter${quarter + 1}`, micros])),
        movedPods: sum(tallies.map(({ moved }) => moved)),
        allMovedSeconds,
        refusals,
        mostPolls: Math.max(...(await polls())),
        kiBPerPoll: ((sum(privateMiB) - startMiB * replicas.length) * 1024) / pods.length,
        peakResidentMiB: Math.max(...ofEach((pid) => memoryMiB(pid, 'VmHWM'))),
        apiRequestsPerPod: ((await issuerRequests(stage)).all - atStart.all) / pods.length,
      },
    };
  } finally {
    for (const child of generators) child.kill();
  }
}
