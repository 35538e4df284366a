import { setTimeout as sleep } from 'node:timers/promises';

/** Both are in milliseconds. */
export interface Polling {
  timeout?: number;
  interval?: number;
}

/** Calls `check` until it neither throws nor returns `false`, and gives its result. At the deadline, its last error. */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { timeout = 30_000, interval = 20 }: Polling = {},
): Promise<T> {
  const deadline = performance.now() + timeout;
  for (;;) {
    try {
      const result = await check();
      if (result === false) throw new Error(`still false after ${timeout} ms: ${check}`);
      return result;
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(interval);
  }
}
