import { getEventListeners } from 'node:events';
import { expect, test } from 'vitest';
import { systemClock } from '../../../shared/process/clock.ts';

test('a sleep that runs out leaves nothing on its signal', async () => {
  const { signal } = new AbortController();
  await Promise.all([systemClock.sleep(1, signal), systemClock.sleep(-5, signal)]);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('an endless sleep lasts until its signal aborts, and then none begins', async () => {
  const stop = new AbortController();
  const sleeping = systemClock.sleep(Infinity, stop.signal).then(() => 'woke');
  expect(await Promise.race([sleeping, systemClock.sleep(20)])).toBeUndefined();
  stop.abort();
  expect(await sleeping).toBe('woke');
  await systemClock.sleep(Infinity, stop.signal);
  expect(getEventListeners(stop.signal, 'abort')).toEqual([]);
});
