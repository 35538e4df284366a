/** The rules of a rotation, and of which accounts count as unused. No I/O. Times are in milliseconds. */
import { z } from 'zod';
import { type Account, accountName, type Seed } from './account.ts';
import type { KeytabEntry } from './keytab.ts';
import type { DirectorySpec } from './spec.ts';

/** A tuple, so that 10,000 fit into a Secret. */
const record = z
  .tuple([z.int(), z.int(), z.int(), z.int(), z.int()])
  .transform(([since, kvno, holdsOld, changes, usedAt]) => ({
    since,
    kvno,
    holdsOld: holdsOld === 1,
    changes,
    usedAt,
  }));

export const scheduleSchema = z.object({
  /**
   * The newest generation of keys. Pods get these keys at once, and the accounts switch to them after the lead time.
   */
  generation: z.int(),
  announcedAt: z.int(),
  /** When a replica last read the directory. */
  sweptAt: z.int(),
  /** Since when that has happened without a gap, so that pods could fetch keytabs. */
  steadySince: z.int(),
  /** By account name. Pods fetch their keytabs again when `changes` grows. A `kvno` of 0 is an account that is gone. */
  accounts: z.record(z.string(), record),
});

export type Schedule = z.output<typeof scheduleSchema>;
type Rotation = DirectorySpec['rotation'];

const MAX_SWEEP_MS = 5 * 60_000;
/** Kerberos accepts a ticket for this long after its end. */
const CLOCK_SKEW_MS = 5 * 60_000;

export function newSchedule(now: number): Schedule {
  return { generation: 1, announcedAt: now, sweptAt: now, steadySince: now, accounts: {} };
}

export function formatSchedule({ accounts, ...times }: Schedule): string {
  const records = Object.entries(accounts).map(([name, { since, kvno, holdsOld, changes, usedAt }]) => [
    name,
    [since, kvno, Number(holdsOld), changes, usedAt],
  ]);
  return JSON.stringify({ ...times, accounts: Object.fromEntries(records) });
}

export function sweepIntervalMs({ lead }: Rotation): number {
  return Math.min((lead * 1000) / 4, MAX_SWEEP_MS);
}

/** Differs when a keytab of these principals would. */
export function revisionOf({ generation, accounts }: Schedule, principals: string[]): string {
  return `${generation} ${principals.map((principal) => accounts[accountName(principal)]?.changes ?? 0)}`;
}

/**
 * The present key, the one before it while its tickets last, and the next. That one has no version yet, because
 * clients log in with the highest version that a keytab has.
 */
export function keysOf(
  account: Account,
  seed: Seed,
  generation: number,
  rotation: Rotation,
  now: number,
): KeytabEntry[] {
  const { principal, kvno, mark } = account;
  const key = (of: number, version: number, time: number): KeytabEntry => ({
    principal,
    password: seed.password(principal, { ...mark, generation: of }),
    kvno: version,
    time,
  });
  return [
    key(mark.generation, kvno, mark.since),
    ...(holdsOldKey(account, rotation, now) ? [key(mark.previous ?? 0, kvno - 1, mark.since)] : []),
    ...(mark.generation < generation ? [key(generation, 0, 0)] : []),
  ];
}

/** Notes that the directory has just been read, and announces the next keys if it is time. */
export function advance(schedule: Schedule, { period, lead }: Rotation, now: number): void {
  if (now - schedule.sweptAt > (lead * 1000) / 2) schedule.steadySince = now;
  schedule.sweptAt = Math.max(schedule.sweptAt, now);
  // An outage must not put off the reset for good.
  if (now < schedule.announcedAt + period * 1000 || now < resetTime(schedule, lead) + lead * 500) return;
  schedule.generation++;
  schedule.announcedAt = now;
}

/** Records an account as it was read. Another replica may have read it later, so a record never goes back. */
export function observe(schedule: Schedule, account: Account, rotation: Rotation, now: number): void {
  const { kvno, mark, principal } = account;
  const { accounts } = schedule;
  // The schedule has come from an old backup.
  if (mark.generation > schedule.generation) Object.assign(schedule, { generation: mark.generation, announcedAt: now });
  const name = accountName(principal);
  const known = accounts[name];
  const seen = { since: mark.since, kvno, holdsOld: holdsOldKey(account, rotation, now) };
  if (!known) accounts[name] = { ...seen, changes: mark.previous === undefined ? 0 : 1, usedAt: now };
  else if (known.kvno === 0 || seen.since > known.since) Object.assign(known, seen, { changes: known.changes + 1 });
  else if (seen.since === known.since && known.holdsOld && !seen.holdsOld)
    Object.assign(known, { holdsOld: false, changes: known.changes + 1 });
}

/** A pod that still uses a deleted account fetches its keytab again, which makes a new one. */
export function observeGone(schedule: Schedule, name: string, since: number, rotation: Rotation): void {
  const known = schedule.accounts[name];
  if (known?.since !== since) return;
  if (isUnused(schedule, name, rotation)) delete schedule.accounts[name];
  else if (known.kvno !== 0) Object.assign(known, { kvno: 0, changes: known.changes + 1 });
}

/** Whether someone else has set the password: the key's version has moved, and our mark has not. */
export function wasResetByOther({ accounts }: Schedule, { principal, kvno, mark }: Account): boolean {
  const known = accounts[accountName(principal)];
  return known?.since === mark.since && known.kvno !== 0 && known.kvno !== kvno;
}

/** A keytab has room for one old key, so an account is not reset until its previous key has been dropped. */
export function isDue(schedule: Schedule, account: Account, rotation: Rotation, now: number): boolean {
  return (
    account.mark.generation < schedule.generation &&
    now >= resetTime(schedule, rotation.lead) &&
    !holdsOldKey(account, rotation, now)
  );
}

/** Every running pod is in touch within the lead, or a rotation would not work. */
export function isUnused({ accounts, sweptAt, steadySince }: Schedule, name: string, { lead }: Rotation): boolean {
  return sweptAt - Math.max(accounts[name]?.usedAt ?? Infinity, steadySince) > lead * 1000;
}

function resetTime({ announcedAt, steadySince }: Schedule, lead: number): number {
  return Math.max(announcedAt, steadySince) + lead * 1000;
}

function holdsOldKey({ mark }: Account, { ticketLifetime }: Rotation, now: number): boolean {
  const lifetimeMs = ticketLifetime * 1000;
  return mark.previous !== undefined && now < mark.since + lifetimeMs + Math.min(lifetimeMs, CLOCK_SKEW_MS);
}
