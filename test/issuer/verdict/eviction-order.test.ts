import { expect, test } from 'vitest';
import { dueEvictions, isRoutine } from '../../../issuer/verdict/due.ts';
import { membersByOwner } from '../../../issuer/verdict/members.ts';
import { groupsOf, isOver, MAX_TURNS, whyWait, withTurn } from '../../../issuer/verdict/turns.ts';

const NOW = 10_000_000;
const owner = { kind: 'StatefulSet', name: 'db', uid: 'db' };
const member = (name, fields = {}) => ({
  ...{ namespace: 'shop', name, uid: name, owner, createdAt: 0, readySince: 0, hasStarted: true },
  ...fields,
});
const down = { readySince: undefined };
const [a, b, c] = ['db-0', 'db-1', 'db-2'].map((name) => member(name));
const unready = member('db-0', down);
const replaced = (fields = {}) => member('db-2', { uid: 'new', createdAt: NOW - 50_000, ...fields });
const groups = groupsOf(a, []);
const turn = { namespace: 'shop', pod: c.name, uid: c.uid, at: NOW - 60_000, owner, wanted: 3, groups };
const atOnce = { credential: 'default', cause: 'trust', earliestAt: 0, latestAt: 0 };

/** The pod that goes next, once the turns that are over have ended. */
function next(pods, planned, turns, counts = { wanted: 3 }) {
  const members = membersByOwner(pods, NOW)(owner);
  const open = turns.filter((each) => !isOver(each, members, counts.wanted, NOW));
  const plans = planned.map((pod) => ({ pod, groups, replacements: [atOnce] }));
  return dueEvictions(plans, NOW).find(({ pod }) => !whyWait(pod, groups, members, counts, open))?.pod;
}

test.each([
  ['all are Ready: the last by name', next([a, b, c], [a, b, c], []), c],
  ['another replica has just chosen one: none', next([a, b, c], [a, b], [turn]), undefined],
  ['one is still terminating: none', next([a, b, { ...c, terminating: true }], [a, b], [turn]), undefined],
  ['the replacement does not exist yet: none', next([a, b], [a, b], [turn]), undefined],
  ['the list of turns was lost meanwhile: none', next([a, b], [a, b], []), undefined],
  ['the replacement is not Ready: none', next([a, b, replaced(down)], [a, b], [turn]), undefined],
  [
    'it has only just turned Ready: none',
    next([a, b, replaced({ readySince: NOW - 3000 })], [a, b], [turn]),
    undefined,
  ],
  ['it has settled: the next', next([a, b, replaced({ readySince: NOW - 20_000 })], [a, b], [turn]), b],
  ['the workload was scaled down: the next', next([a, b], [a, b], [turn], { wanted: 2 }), b],
  ['only the controller knows that one has failed: none', next([a, b, c], [a], [], { wanted: 3, ready: 2 }), undefined],
  ['one that is due is not Ready: that one', next([unready, b, replaced(down)], [unready, b], [turn]), unready],
])('%s', (_, chosen, expected) => {
  expect(chosen).toBe(expected);
});

test("a workload that never turns Ready takes only one of its namespace's turns", () => {
  let turns = [];
  for (let count = 0; count < 2 * MAX_TURNS.perNamespace; count++)
    turns = withTurn(turns, { ...turn, uid: `${count}`, groups: groupsOf(a, [`service-${count % 2}`]) });
  expect(turns).toHaveLength(1);
  expect(turns[0].groups.toSorted()).toEqual(groupsOf(a, ['service-0', 'service-1']).toSorted());
});

test('a long line of turns is routine while it moves, and until the certificate is late', () => {
  const held = { serial: '1', issuedAt: 0, notAfter: 2 * NOW };
  const due = { pod: a, groups, dueAt: NOW / 2, replacement: { ...atOnce, cause: 'renewal', held } };
  expect(isRoutine(due, { since: NOW - 60_000 }, NOW)).toBe(true);
  expect(isRoutine(due, { progressAt: NOW - 60_000 }, NOW)).toBe(true);
  expect(isRoutine(due, { progressAt: 0 }, NOW)).toBe(false);
  expect(isRoutine(due, { since: NOW - 3_600_000 }, NOW)).toBe(false);
  expect(isRoutine(due, { since: 1.9 * NOW }, 1.9 * NOW)).toBe(false);
});
