import { expect, test } from 'vitest';
import { nextToEvict } from '../../../issuer/evidence/eviction-order.ts';

const NOW = 10_000_000;
const member = (name, fields = {}) => ({ name, uid: name, owner: 'set', readySince: 0, ...fields });
const [a, b, c] = ['db-0', 'db-1', 'db-2'].map((name) => member(name));
const replaced = (fields = {}) => member('db-2', { uid: 'new', ...fields });
const last = { uid: c.uid, at: NOW - 60_000, members: 3 };
const unready = member('db-0', { readySince: undefined });

test.each([
  ['all are ready: the last by name', [a, b, c], [a, b, c], undefined, c],
  ['one is still terminating: none', [a, b, { ...c, terminating: true }], [a, b], last, undefined],
  ['the replacement does not exist yet: none', [a, b], [a, b], last, undefined],
  ['it is not ready: none', [a, b, replaced({ readySince: undefined })], [a, b], last, undefined],
  ['it has only just become ready: none', [a, b, replaced({ readySince: NOW - 3000 })], [a, b], last, undefined],
  ['it has settled: the next', [a, b, replaced({ readySince: NOW - 20_000 })], [a, b], last, b],
  ['the workload was scaled down: the next', [a, b], [a, b], { ...last, at: 0 }, b],
  ['a budget has blocked the last: the same again', [a, b, c], [a, b, c], { ...last, at: NOW - 1000 }, c],
  ['another replica has just chosen another: none', [a, b, c], [a, b], { ...last, at: NOW - 1000 }, undefined],
  [
    'one that is behind is not ready: that one',
    [unready, b, replaced({ readySince: undefined })],
    [unready, b],
    last,
    unready,
  ],
])('%s', (_, members, candidates, previous, expected) => {
  expect(nextToEvict(members, candidates, previous, NOW)).toBe(expected);
});
