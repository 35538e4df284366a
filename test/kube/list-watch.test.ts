import { describe, expect, test } from 'vitest';
import { MAX_OBJECT_BYTES } from '../../kube/json-stream.ts';
import { eventually } from '../../rig/eventually.ts';
import { followScriptedServer } from './api-server.ts';

const object = (name, resourceVersion = '1') => ({ metadata: { namespace: 'shop', name, resourceVersion } });
const page = (names, metadata) => ({ items: names.map((name) => object(name)), metadata });
const holds = ({ informer }, names) => eventually(() => expect(informer.values()).toEqual(names), { interval: 5 });

/** Has listed `a`, and seen `b` added at version 11. */
async function watching() {
  const api = await followScriptedServer();
  (await api.nextCall()).answer(200, page(['a'], { resourceVersion: '10' }));
  const watch = await api.nextCall();
  expect(watch.query).toMatchObject({ watch: 'true', resourceVersion: '10' });
  watch.event('ADDED', object('b', '11'));
  await holds(api, ['a', 'b']);
  return { api, watch };
}

describe('a watch resumes', () => {
  test.each([
    ['a reset', ({ response }) => response.socket.destroy()],
    ['an end in the middle of a line', ({ response }) => response.end('{"type":"ADDED","object":{"meta')],
    ['an error event', ({ event }) => event('ERROR', { code: 500, message: 'etcd is away' })],
    ['silence', (_, clock) => clock.advance(29_000)],
  ])('where it was, after %s', async (_, fault) => {
    const { api, watch } = await watching();
    fault(watch, api.clock);
    const next = await api.nextCall();
    expect(next.query).toMatchObject({ watch: 'true', resourceVersion: '11' });
    next.event('DELETED', object('a', '12'));
    await holds(api, ['b']);
  });

  test('after a run of 500s, which show in the age and once in the log', async () => {
    const { api, watch } = await watching();
    watch.response.end();
    for (let failures = 0; failures < 5; failures++) {
      const call = await api.nextCall();
      api.clock.advance(10_000);
      call.answer(500, { message: 'etcd is away' });
    }
    const next = await api.nextCall();
    expect(await api.age()).toBe(50);
    expect(api.warnings).toEqual(['the API server answered 500: etcd is away']);

    next.event('BOOKMARK', { metadata: { resourceVersion: '40' } });
    next.response.end();
    expect((await api.nextCall()).query.resourceVersion).toBe('40');
    expect(await api.age()).toBe(0);
    expect(api.informer.values()).toEqual(['a', 'b']);
  });

  test('after calls that are never answered, which show in the age', async () => {
    const { api } = await watching();
    for (let tries = 0; tries < 3; tries++) {
      api.clock.advance(30_000);
      await api.nextCall();
    }
    expect(await api.age()).toBe(90);
  });

  test.each([
    ['an event', ({ event }) => event('ERROR', { code: 410, message: 'too old' })],
    ['a status', ({ answer }) => answer(410, { message: 'too old' })],
  ])('with a new list, after 410 as %s', async (_, expire) => {
    const { api, watch } = await watching();
    watch.response.end();
    expire(await api.nextCall());
    const list = await api.nextCall();
    expect(list.query.watch).toBeUndefined();
    list.answer(200, page(['b', 'c'], { resourceVersion: '50' }));
    expect((await api.nextCall()).query.resourceVersion).toBe('50');
    expect(api.informer.values()).toEqual(['b', 'c']);
    expect(api.warnings).toEqual([]);
  });
});

test('a list counts only with its last page, and starts again if a page has expired', async () => {
  const api = await followScriptedServer();
  (await api.nextCall()).answer(200, page(['gone'], { resourceVersion: '10', continue: 'x/1+=' }));
  const second = await api.nextCall();
  expect(second.query.continue).toBe('x/1+=');
  second.answer(410, { message: 'the continue token has expired' });

  const again = await api.nextCall();
  expect(again.query.continue).toBe('');
  again.answer(200, page(['a'], { resourceVersion: '20', continue: 'y' }));
  const last = await api.nextCall();
  expect(api.informer.synced).toBe(false);
  last.answer(200, page(['b'], { resourceVersion: '20' }));
  expect((await api.nextCall()).query.resourceVersion).toBe('20');
  expect([api.informer.synced, api.informer.values()]).toEqual([true, ['a', 'b']]);
});

test('an event may be split anywhere, even within a character', async () => {
  const { api, watch } = await watching();
  for (const byte of Buffer.from(`${JSON.stringify({ type: 'ADDED', object: object('é€') })}\n`))
    watch.response.write(Buffer.of(byte));
  await holds(api, ['a', 'b', 'é€']);
});

describe('a watch that brings nothing', () => {
  async function afterQuietWatch(presentVersion) {
    const { api, watch } = await watching();
    watch.response.end();
    const quiet = await api.nextCall();
    api.clock.advance(16_000);
    quiet.response.end();
    const check = await api.nextCall();
    expect([check.query, await api.age()]).toEqual([{ limit: '1' }, 16]);
    check.answer(200, page(['a'], { resourceVersion: presentVersion, continue: 'x' }));
    return { api, next: await api.nextCall() };
  }

  test('resumes if the cluster has reached its version', async () => {
    const { api, next } = await afterQuietWatch('100');
    expect([next.query.resourceVersion, await api.age()]).toEqual(['11', 0]);
  });

  test('gives way to a list if its version is too new, as after a restore of etcd', async () => {
    const { api, next } = await afterQuietWatch('5');
    expect([next.query.limit, await api.age()]).toEqual(['250', 16]);
    next.answer(200, page(['restored'], { resourceVersion: '5' }));
    expect((await api.nextCall()).query.resourceVersion).toBe('5');
    expect(api.informer.values()).toEqual(['restored']);
  });
});

test('a list follows an outage within two minutes, although the watch seems sound', async () => {
  const { api, watch } = await watching();
  watch.response.socket.destroy();
  (await api.nextCall()).answer(503, { message: 'etcd is away' });
  let call = await api.nextCall();
  for (let rounds = 0; rounds < 8 && call.query.watch; rounds++) {
    api.clock.advance(16_000);
    call.event('BOOKMARK', { metadata: { resourceVersion: '12' } });
    call.response.end();
    call = await api.nextCall();
  }
  expect(call.query).toMatchObject({ limit: '250' });
});

test('a page that takes too long is read again from the same place, and shorter', async () => {
  const api = await followScriptedServer();
  (await api.nextCall()).answer(200, page(['a'], { resourceVersion: '10', continue: 'x' }));
  (await api.nextCall()).response.write('{"items":[');
  api.clock.advance(30_000);
  const again = await api.nextCall();
  expect(again.query).toEqual({ limit: '16', continue: 'x' });
  again.answer(200, page(['b'], { resourceVersion: '10' }));
  await api.nextCall();
  expect([api.informer.values(), api.warnings]).toEqual([['a', 'b'], []]);
});

test('an object that is too large to read is taken to be gone', async () => {
  const { api, watch } = await watching();
  const huge = { ...object('a'), data: 'x'.repeat(MAX_OBJECT_BYTES) };
  watch.event('MODIFIED', huge);
  (await api.nextCall()).answer(200, { items: [huge, object('b')], metadata: { resourceVersion: '20' } });
  await holds(api, ['b']);
});
