/** Stands in for a cgroup's CPU limit, which not every machine lets a test set. */
import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuMicros } from '../usage.ts';

/** The kubelet's default CFS period. */
const PERIOD_MS = 100;

/**
 * The seconds until `goal`, while the processes share one limit. They are stopped once a period's quota is spent, and
 * what they overran comes out of the next.
 */
export async function secondsUnderLimit(
  millicores: number,
  children: ChildProcess[],
  goal: Promise<unknown>,
): Promise<number> {
  const began = performance.now();
  const quotaMicros = millicores * PERIOD_MS;
  const used = new Map<ChildProcess, number>();
  let [periods, allowedMicros, isStopped, isOver] = [0, 0, false, false];
  const reached = goal.finally(() => {
    isOver = true;
  });
  reached.catch(() => {});
  for (; !isOver; await sleep(1)) {
    // The threads of a process that is ending leave /proc, so its highest reading stays.
    for (const child of children) used.set(child, Math.max(used.get(child) ?? 0, cpuMicros(child.pid ?? 0)));
    const total = [...used.values()].reduce((sum, micros) => sum + micros, 0);
    for (; periods * PERIOD_MS <= performance.now() - began; periods++) {
      allowedMicros = Math.min(allowedMicros, total) + quotaMicros;
    }
    if (isStopped === total >= allowedMicros) continue;
    isStopped = !isStopped;
    for (const child of children) child.kill(isStopped ? 'SIGSTOP' : 'SIGCONT');
  }
  await reached;
  return (performance.now() - began) / 1000;
}
