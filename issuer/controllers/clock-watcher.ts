/** Keeps the replica's clock compared with the API server's, and reports when it is off. */

import type { Runtime } from '../runtime/runtime.ts';
import { ReconcileLoop } from './reconcile-loop.ts';

const LOOK_MS = 1000;
const COMPARE_MS = 10_000;

/** `wentOff` is called each time that the clock turns wrong. */
export function watchClock(runtime: Runtime, wentOff: () => void): void {
  const { checkedClock: clock, cluster, log, replicaProblems } = runtime;
  let comparedAt = -Infinity;
  void new ReconcileLoop('clock comparison', async () => {
    // A clock that has jumped may be right, as after the machine was suspended, so the API server is asked at once.
    if (!clock.isRight || clock.elapsed() - comparedAt >= COMPARE_MS) {
      await clock.compareWith(cluster);
      comparedAt = clock.elapsed();
    }
    return clock.now() + LOOK_MS;
  }).run(runtime);

  // A loop of its own, which an API server that does not answer cannot hold up.
  let wasOff = false;
  void new ReconcileLoop('clock', async () => {
    const { problem } = clock;
    replicaProblems.set('ClockOff', '', problem);
    if (problem && !wasOff) {
      log.error({ problem }, 'the clock is off');
      wentOff();
    }
    if (!problem && wasOff) log.info({}, 'the clock is right again');
    wasOff = problem !== undefined;
    return clock.now() + LOOK_MS;
  }).run(runtime);
}
