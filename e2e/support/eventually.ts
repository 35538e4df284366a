import { type Polling, eventually as poll } from '../../rig/eventually.ts';

export type { Polling };

/** The rig's `eventually` at the pace of a real cluster, which is slower and where each check costs an API call. */
export function eventually<T>(
  check: () => T | Promise<T>,
  { timeout = 90_000, interval = 300 }: Polling = {},
): Promise<T> {
  return poll(check, { timeout, interval });
}
