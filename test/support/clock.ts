import { eventually } from '../../rig/eventually.ts';

const STEP_MS = 250;
const MAX_TIMER_MS = 2 ** 31 - 1;
/** Less than the controllers' resync, so that skipped time does not stand in for a wake-up that is missing. */
const MAX_SKIP_MS = 20_000;

/** A clock that runs by itself, `speed` times as fast as the real one, and that a test can move. */
export function testClock({ offset = 0, speed = 1 } = {}) {
  const startedAt = Date.now();
  const sleepers = new Set<() => void>();
  let skipped = 0;
  const runningTime = () => performance.now() * speed + skipped;

  const clock = {
    /** To change it is to set the wall clock. As on a real machine, that wakes no sleeper. */
    offset,
    now: () => startedAt + (Date.now() - startedAt) * speed + skipped + clock.offset,
    elapsed: runningTime,

    sleep: (ms, signal?: AbortSignal) =>
      new Promise<void>((resolve) => {
        const end = runningTime() + ms;
        let timer: NodeJS.Timeout;
        function check() {
          clearTimeout(timer);
          const leftMs = (end - runningTime()) / speed;
          if (leftMs > 0 && !signal?.aborted) {
            timer = setTimeout(check, Math.min(leftMs, MAX_TIMER_MS));
            return;
          }
          sleepers.delete(check);
          signal?.removeEventListener('abort', check);
          resolve();
        }
        sleepers.add(check);
        signal?.addEventListener('abort', check);
        // Even a sleep of no time lets other work run.
        timer = setTimeout(check, signal?.aborted ? 0 : Math.min(Math.max(ms / speed, 0), MAX_TIMER_MS));
      }),

    /** Lets `ms` pass at once: the wall clock moves, and each sleep that is due ends. */
    advance(ms) {
      skipped += ms;
      for (const check of sleepers) check();
    },

    /**
     * `eventually`, while time passes quickly. After `maxMs` have been skipped, it waits in real time. No time is skipped
     * while the process is busy, since on a slow machine that would make calls time out that are under way.
     */
    advanceUntil<T>(check: () => T | Promise<T>, maxMs = MAX_SKIP_MS) {
      const limit = skipped + maxMs;
      let idleMs = -Infinity;
      return eventually(() => {
        const { idle } = performance.eventLoopUtilization();
        if (skipped < limit && idle > idleMs) clock.advance(STEP_MS);
        idleMs = idle;
        return check();
      });
    },
  };
  return clock;
}
