/** Ends each turn whose replacement is Ready, whose controller wants fewer pods by now, or whose eviction never happened. */

import { PODS } from '../../../kube/resources.ts';
import type { ConcurrencyLimiter } from '../../budgets/concurrency-limiter.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Members } from '../../verdict/members.ts';
import { isOver, type Turn } from '../../verdict/turns.ts';
import { Attempts } from './attempts.ts';
import { readCounts } from './eviction-guards.ts';
import type { TurnStore } from './turn-store.ts';

/** A replica that has claimed a turn evicts within the first time, or not at all. After the second, others drop its claim. */
export const CLAIM_MS = 15_000;
const ABANDONED_MS = 120_000;
/** A turn that is older than this is also checked against the API server, in the end at this interval. */
const READ_MS = 30_000;

export class TurnEnder {
  readonly #runtime: Runtime;
  readonly #turns: TurnStore;
  readonly #limiter: ConcurrencyLimiter;
  readonly #attempts: Attempts;
  /** The turns that this replica has claimed and not used, by `keyOf`, with their times. */
  readonly #unused = new Map<string, number>();

  constructor(runtime: Runtime, turns: TurnStore, limiter: ConcurrencyLimiter) {
    this.#runtime = runtime;
    this.#turns = turns;
    this.#limiter = limiter;
    this.#attempts = new Attempts(runtime);
  }

  /** `members` are those of the turn's controller. */
  check(turn: Turn, members: Members): void {
    const now = this.#runtime.clock.now();
    if (this.#unused.has(keyOf(turn)) || isOver(turn, members, turn.wanted, now)) this.#end(turn);
    else if (now - turn.at > READ_MS) {
      this.#attempts.start(`read ${keyOf(turn)}`, async () => {
        if (await this.#limiter.run({ namespace: turn.namespace }, () => this.#readIsOver(turn, members, now)))
          this.#end(turn);
        return Math.min((now - turn.at) / 4, READ_MS);
      });
    }
  }

  /** For a turn of this replica's own, whose pod it has not evicted. */
  giveBack(turn: Turn): void {
    this.#unused.set(keyOf(turn), turn.at);
    this.#end(turn);
  }

  dropOld(): void {
    const before = this.#runtime.clock.now() - ABANDONED_MS;
    for (const [key, at] of this.#unused) if (at < before) this.#unused.delete(key);
    this.#attempts.dropOld();
  }

  async #readIsOver(turn: Turn, members: Members, now: number): Promise<boolean> {
    const { cluster } = this.#runtime;
    if (!members.uids.has(turn.uid)) return isOver(turn, members, (await readCounts(cluster, turn)).wanted, now);
    if (now - turn.at <= ABANDONED_MS) return false;
    const { metadata } = (await cluster.get(PODS, { namespace: turn.namespace, name: turn.pod })) ?? {};
    return metadata?.uid === turn.uid && !metadata.deletionTimestamp;
  }

  #end(turn: Turn): void {
    this.#attempts.start(`end ${keyOf(turn)}`, async () => {
      await this.#turns.update((turns) => {
        const others = turns.filter((each) => keyOf(each) !== keyOf(turn));
        return others.length < turns.length ? others : undefined;
      });
      return 0;
    });
  }
}

/** With its time, since another replica may have claimed a later turn for the same pod. */
function keyOf({ uid, at }: Turn): string {
  return `${uid} ${at}`;
}
