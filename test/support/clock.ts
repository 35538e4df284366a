import { eventually } from '../../rig/eventually.ts';
import { childController } from '../../shared/process/abort.ts';
import { systemClock } from '../../shared/process/clock.ts';

const STEP_MS = 250;
/** Less than the controllers' resync, so that skipped time does not stand in for a wake-up that is missing. */
const MAX_SKIP_MS = 20_000;

/** A clock that runs by itself, `speed` times as fast as the real one, and that a test can move. */
export function testClock({ offset = 0, speed = 1 } = {}) {
  const startedAt = Date.now();
  const sleepers = new Set<AbortController>();
  let skipped = 0;
  const runningTime = () => performance.now() * speed + skipped;

  const clock = {
    /** To change it is to set the wall clock. As on a real machine, that wakes no sleeper. */
    offset,
    now: () => startedAt + (Date.now() - startedAt) * speed + skipped + clock.offset,

    async sleep(ms, signal = new AbortController().signal) {
      const end = runningTime() + ms;
      do {
        const sleeper = childController(signal);
        sleepers.add(sleeper);
        await systemClock.sleep((end - runningTime()) / speed, sleeper.signal);
        sleepers.delete(sleeper);
        sleeper.abort();
      } while (!signal.aborted && runningTime() < end);
    },

    /** Lets `ms` pass at once: the wall clock moves, and each sleep that is due ends. */
    advance(ms) {
      skipped += ms;
      for (const sleeper of sleepers) sleeper.abort();
    },

    /** `eventually`, while time passes quickly. After `maxMs` have been skipped, it waits in real time. */
    advanceUntil<T>(check: () => T | Promise<T>, maxMs = MAX_SKIP_MS) {
      const limit = skipped + maxMs;
      return eventually(() => {
        if (skipped < limit) clock.advance(STEP_MS);
        return check();
      });
    },
  };
  return clock;
}
