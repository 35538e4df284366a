import { setImmediate as turn } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { ConcurrencyLimiter } from '../../../issuer/budgets/concurrency-limiter.ts';
import { FairQueue } from '../../../issuer/budgets/fair-queue.ts';
import { Shares } from '../../../issuer/budgets/shares.ts';

describe('the fair queue', () => {
  function queueOnFakeTime() {
    let now = 0;
    const queue = new FairQueue(() => now);
    const done = [];
    const run = (namespace, ms, urgent = false) =>
      queue.run({ namespace, urgent }, () => {
        now += ms;
        done.push(urgent ? `${namespace}!` : namespace);
      });
    return { queue, done, run };
  }

  test('counts time and not calls: heavy work delays light work by one piece', async () => {
    const { done, run } = queueOnFakeTime();
    const heavy = Array.from({ length: 5 }, () => run('heavy', 300));
    await Promise.all([...heavy, ...Array.from({ length: 100 }, () => run('light', 1))]);
    expect(done).toEqual(['heavy', ...Array(100).fill('light'), ...Array(4).fill('heavy')]);
  });

  test('gives a namespace no credit for having been idle', async () => {
    const { done, run } = queueOnFakeTime();
    await run('late', 1);
    for (let calls = 0; calls < 50; calls++) await run('steady', 10);
    done.length = 0;
    await Promise.all(['late', 'late', 'late', 'late', 'steady'].map((namespace) => run(namespace, 10)));
    expect(done.indexOf('steady')).toBeLessThan(3);
  });

  test('puts renewals first, but calling all work a renewal starves nobody', async () => {
    const { done, run } = queueOnFakeTime();
    const work = [run('a', 10), run('a', 10), run('b', 10), ...Array.from({ length: 30 }, () => run('a', 10, true))];
    await Promise.all(work);
    expect([done[1], done.at(-1)]).toEqual(['a!', 'a']);
    expect(done.indexOf('b')).toBeLessThan(8);
  });

  test('passes on a result and an error', async () => {
    const { queue } = queueOnFakeTime();
    await expect(queue.run({ namespace: 'a' }, () => JSON.parse('{'))).rejects.toThrow(SyntaxError);
    expect(await queue.run({ namespace: 'a' }, async () => 7)).toBe(7);
  });
});

describe('the concurrency limiter', () => {
  function limiterWith(limits) {
    const limiter = new ConcurrencyLimiter({ what: 'calls', total: 2, perNamespace: 2, waiting: 10, ...limits });
    const started = [];
    const ends = [];
    const run = (name, claim = {}) =>
      limiter.run({ namespace: name[0], ...claim }, () => {
        started.push(name);
        return new Promise((end) => ends.push(end));
      });
    async function finish(count) {
      for (let left = count; left > 0; left--) {
        await turn();
        ends.shift()();
      }
      await turn();
    }
    return { started, run, finish };
  }

  test('keeps slots for other namespaces', async () => {
    const { started, run } = limiterWith({ total: 3 });
    for (const name of ['a1', 'a2', 'a3', 'b1']) void run(name);
    await turn();
    expect(started).toEqual(['a1', 'a2', 'b1']);
  });

  test('lets namespaces take turns, each with its urgent work first', async () => {
    const { started, run, finish } = limiterWith({ total: 1 });
    for (const name of ['a1', 'a2', 'a3', 'b1', 'b2']) void run(name);
    void run('a!', { urgent: true });
    await finish(5);
    expect(started).toEqual(['a1', 'a!', 'b1', 'a2', 'b2', 'a3']);
  });

  test('refuses past a full line, and never starts work that was given up', async () => {
    const { started, run, finish } = limiterWith({ total: 1, waiting: 2 });
    const givenUp = expect(Promise.all([run('a1'), run('a2', { signal: AbortSignal.abort() })])).rejects.toThrow();
    void run('a3');
    await expect(run('a4')).rejects.toMatchObject({
      code: 'Throttled',
      message: expect.stringMatching(/namespace a has too many calls/),
    });
    await finish(1);
    await givenUp;
    expect(started).toEqual(['a1', 'a3']);
  });

  test('keeps a slot taken while it rests', async ({ onTestFinished }) => {
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    const { started, run, finish } = limiterWith({ total: 1, restMs: () => 1000 });
    for (const name of ['a1', 'a2']) void run(name);
    await finish(1);
    expect(started).toEqual(['a1']);
    await vi.advanceTimersByTimeAsync(1000);
    expect(started).toEqual(['a1', 'a2']);
  });
});

test('one owner may hold every share, and gives up its oldest until the owners are level', () => {
  const shares = new Shares(4);
  const dropped = [];
  const add = (name) => shares.add(name[0], { drop: () => dropped.push(name) });
  expect(['a1', 'a2', 'a3', 'a4', 'a5', 'b1', 'b2', 'b3'].filter(add)).toEqual(['a1', 'a2', 'a3', 'a4', 'b1', 'b2']);
  expect([dropped, shares.size]).toEqual([['a1', 'a2'], 4]);
});
