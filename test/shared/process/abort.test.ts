import { getEventListeners } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { queryObjects } from 'node:v8';
import { expect, test } from 'vitest';
import { childController } from '../../../shared/process/abort.ts';

test('children abort with their parent, also if it has aborted already', () => {
  const parent = new AbortController();
  const early = childController(parent.signal);
  parent.abort();
  expect([early.signal.aborted, childController(parent.signal).signal.aborted]).toEqual([true, true]);
});

test('children that outlive a garbage collection leave nothing on their parent', async () => {
  const { signal } = new AbortController();
  const children = Array.from({ length: 5 }, () => childController(signal));
  await setImmediate();
  queryObjects(AbortController); // It makes a full collection.
  for (const child of children) child.abort();
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});
