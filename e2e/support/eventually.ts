import { setTimeout as sleep } from 'node:timers/promises';

export interface Patience {
  /** Milliseconds. */
  timeout?: number;
  interval?: number;
}

/** Calls `check` until it neither throws nor returns `false`, and gives its result. At the deadline, its last error. */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { timeout = 90_000, interval = 300 }: Patience = {},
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
