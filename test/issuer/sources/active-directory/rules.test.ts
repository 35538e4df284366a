import fc from 'fast-check';
import { expect, test } from 'vitest';
import { accountName, commonName } from '../../../../issuer/sources/active-directory/account.ts';
import {
  advance,
  formatSchedule,
  isDue,
  isUnused,
  newSchedule,
  observe,
  scheduleSchema,
} from '../../../../issuer/sources/active-directory/schedule.ts';
import { DOMAIN_PART, directorySpec } from '../../../../issuer/sources/active-directory/spec.ts';

const SPEC = {
  realm: 'R',
  kdc: 'dc',
  ldapServer: 'dc',
  caConfigMap: 'c',
  bindSecret: 's',
  organizationalUnit: 'OU=a,DC=b',
};
const { rotation } = directorySpec.parse(SPEC);
const [MINUTE, HOUR, DAY] = [60_000, 3600_000, 86_400_000];
const account = (mark = {}, kvno = 1) => ({ principal: 'HTTP/a@R', kvno, mark: { generation: 1, since: 0, ...mark } });

test('any two principals get their own names, which fit and are plain text in a DN', () => {
  const principal = fc.string({ unit: 'binary' }).map((end) => `HTTP/${'long.'.repeat(7)}${end}@R`);
  const holds = fc.property(principal, principal, (a, b) => {
    expect(commonName(a)).toMatch(/^[-.\w]{1,64}$/);
    expect(accountName(a)).toMatch(/^[-\w]{20}$/);
    expect([commonName(a) === commonName(b), accountName(a) === accountName(b)]).toEqual([a === b, a === b]);
  });
  fc.assert(holds, { seed: 1 });
});

test.each([
  ['OU=podtls,DC=example,DC=com', 'DC=example,DC=com'],
  ['ou=Smith\\, J (x), dc=ad, dc=example', 'dc=ad, dc=example'],
  ['OU=a\\,DC=b,DC=c', 'DC=c'],
  ['example.com/podtls', undefined],
])('the domain of %s is %s', (unit, domain) => expect(DOMAIN_PART.exec(unit)?.[0]).toBe(domain));

test.each([
  [{ ldapServer: 'ldap://dc' }, 'only over LDAPS'],
  [{ kdc: 'dc }' }, 'HOST or HOST:PORT'],
  [{ rotation: { period: '10h' } }, 'at least lead plus ticketLifetime'],
])('a class with %j is refused', (changes, cause) => {
  expect(directorySpec.safeParse({ ...SPEC, ...changes }).error.message).toContain(cause);
});

test('whatever the outages, pods have had half the lead to fetch the next key before a reset', () => {
  const pauses = fc.array(fc.constantFrom(5 * MINUTE, 5 * MINUTE, 25 * MINUTE, HOUR, 31 * DAY), { size: 'large' });
  const holds = fc.property(pauses, (list) => {
    const schedule = newSchedule(0);
    let [now, sweeps] = [0, []];
    for (const pause of [...list, ...Array(40).fill(5 * MINUTE)]) {
      now += pause;
      const { generation } = schedule;
      advance(schedule, rotation, now);
      sweeps = schedule.generation > generation ? [now] : [...sweeps, now];
      if (!isDue(schedule, account(), rotation, now)) continue;
      expect(sweeps.filter((at) => at <= now - HOUR / 2 && at >= now - HOUR)).not.toEqual([]);
    }
    expect(isDue(schedule, account(), rotation, now)).toBe(schedule.generation > 1);
    if (list.includes(31 * DAY)) expect(schedule.generation).toBeGreaterThan(1);
  });
  fc.assert(holds, { seed: 1 });
});

test("the issuer's own downtime makes no account look unused", () => {
  const schedule = newSchedule(0);
  observe(schedule, account(), rotation, 0);
  const unusedAt = (now) => {
    advance(schedule, rotation, now);
    return isUnused(schedule, accountName('HTTP/a@R'), rotation);
  };
  expect([0, 25, 50, 75].map((minutes) => unusedAt(DAY + minutes * MINUTE))).toEqual([false, false, false, true]);
});

test("a replica's stale reading does not undo a newer one, and 10,000 records fit into a Secret", () => {
  const now = Date.now();
  const schedule = newSchedule(now);
  for (const each of [account(), account({ generation: 2, previous: 1, since: now }, 2), account()])
    observe(schedule, each, rotation, now);
  expect(Object.values(schedule.accounts)).toMatchObject([{ kvno: 2, changes: 1, holdsOld: true }]);
  for (let n = 1; n < 10_000; n++)
    observe(schedule, { ...account({ since: now }, 999), principal: `HTTP/${n}@R` }, rotation, now);
  expect(formatSchedule(schedule).length).toBeLessThan(700_000);
  expect(scheduleSchema.parse(JSON.parse(formatSchedule(schedule)))).toEqual(schedule);
});

test('a schedule from an old backup catches up with the accounts', () => {
  const schedule = newSchedule(0);
  observe(schedule, account({ generation: 5 }), rotation, DAY);
  expect(schedule).toMatchObject({ generation: 5, announcedAt: DAY });
});
