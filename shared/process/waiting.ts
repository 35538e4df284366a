/** Small pieces for work that waits and repeats. */
import { backoffMs, type Clock } from './clock.ts';

/** Timers stand still while a machine sleeps and ignore a clock's jump, so the wall clock is read this often. */
const WALL_CLOCK_TICK_MS = 2000;

export async function sleepUntil(time: number, clock: Clock, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && clock.now() < time)
    await clock.sleep(Math.min(time - clock.now(), WALL_CLOCK_TICK_MS), signal);
}

/** Calls `attempt` until it returns true or `signal` aborts. */
export async function keepTrying(
  attempt: () => Promise<boolean>,
  maxPauseMs: number,
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  for (let failures = 1; !signal.aborted && !(await attempt()); failures++) {
    await clock.sleep(backoffMs(failures, 500, maxPauseMs), signal);
  }
}
