/**
 * One pass over a class's accounts: it records what the directory holds, and resets the passwords that are due.
 * Every replica does this, and a pass may stop anywhere, since the next one starts from the directory again.
 */
import { ResultCodeError } from 'ldapts';
import type { Clock } from '../../../shared/process/clock.ts';
import { type Account, accountName } from './account.ts';
import type { Accounts } from './accounts.ts';
import type { Directory } from './directory.ts';
import { advance, isDue, observe, observeGone, wasResetByOther } from './schedule.ts';
import type { DirectorySpec } from './spec.ts';
import type { Store, Stored } from './store.ts';

export interface Sweep {
  directory: Directory;
  accounts: Accounts;
  store: Store;
  /** The schedule as it was before the directory was read. */
  stored: Stored;
  rotation: DirectorySpec['rotation'];
  /** The principals that pods have been offered since the last pass. */
  offered: Set<string>;
  clock: Clock;
  signal: AbortSignal;
}

export interface ResetFailure {
  principal: string;
  error: unknown;
}

/** A pod cannot log in between a reset and its next keytab, so pods hear of resets after this long at most. */
const BATCH_MS = 1000;

export async function sweep(pass: Sweep): Promise<ResetFailure[]> {
  const { directory, accounts, store, stored, rotation, offered, clock } = pass;
  // As they were made, in case someone has reset or deleted one since.
  const fresh = [...accounts.known].flatMap(([name, account]) => (stored.schedule.accounts[name] ? [] : account));
  const found = await accounts.list(directory, stored);
  const names = new Set(found.map(({ principal }) => accountName(principal)));
  const gone = Object.entries(stored.schedule.accounts).filter(([name]) => !names.has(name));
  const used = [...offered].map(accountName);
  offered.clear();
  const schedule = await store.update((next) => {
    const now = clock.now();
    advance(next, rotation, now);
    for (const account of [...fresh, ...found]) observe(next, account, rotation, now);
    for (const record of used.flatMap((name) => next.accounts[name] ?? [])) record.usedAt = now;
    for (const [name, { since }] of gone) observeGone(next, name, since, rotation);
  });
  const due = found.filter(
    (account) => wasResetByOther(schedule, account) || isDue(schedule, account, rotation, clock.now()),
  );
  // By namespace and host, so that a pod's accounts fall into few batches, and it needs few keytabs.
  const place = ({ mark, principal }: Account): string => `${mark.namespace} ${principal.split(/[/@]/)[1]}`;
  due.sort((a, b) => place(a).localeCompare(place(b)));
  return resetAll({ ...pass, stored: { ...stored, schedule } }, due);
}

async function resetAll(
  { directory, accounts, store, stored, rotation, clock, signal }: Sweep,
  due: Account[],
): Promise<ResetFailure[]> {
  const failures: ResetFailure[] = [];
  while (due.length > 0 && !signal.aborted) {
    const done: Account[] = [];
    const started = performance.now();
    try {
      for (
        let account = due.shift();
        account;
        account = performance.now() - started < BATCH_MS ? due.shift() : undefined
      ) {
        const { principal } = account;
        const now = await accounts
          .reset(directory, stored, account, wasResetByOther(stored.schedule, account))
          .catch((error) => {
            // One account that we may not reset must not hold up the others.
            if (!(error instanceof ResultCodeError)) throw error;
            failures.push({ principal, error });
          });
        if (now) done.push(now);
      }
    } finally {
      await store.update((next) => {
        next.sweptAt = Math.max(next.sweptAt, clock.now());
        for (const account of done) observe(next, account, rotation, clock.now());
      });
    }
  }
  return failures;
}
