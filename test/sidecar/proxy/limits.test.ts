/** No client can lock another out. */
import { text } from 'node:stream/consumers';
import { setInterval } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { BufferBudget } from '../../../sidecar/proxy/buffer-budget.ts';
import { eventually } from '../../support/rig.ts';
import { MIB, startProxy } from './alone.ts';
import { echo, startApp } from './support.ts';

const [GREEDY, MODEST] = ['127.0.0.3', '127.0.0.4'];

async function dialFrom(proxy, localAddress) {
  const client = await proxy.dial({ localAddress });
  expect(await echo(client)).toBe('ping');
  return client;
}

test('at the limit the address with most connections gives way, until the shares are even', async () => {
  const proxy = await startProxy(await startApp(), { maxConnections: 4 });
  const greedy = [];
  for (const _ of [1, 2, 3, 4]) greedy.push(await dialFrom(proxy, GREEDY));
  await expect(proxy.dial({ localAddress: GREEDY })).rejects.toThrow();

  const modest = [await dialFrom(proxy, MODEST), await dialFrom(proxy, MODEST)];
  for (const address of [GREEDY, MODEST]) await expect(proxy.dial({ localAddress: address })).rejects.toThrow();
  const answers = await Promise.all([...greedy, ...modest].map((client) => echo(client)));
  expect(answers).toEqual([undefined, undefined, 'ping', 'ping', 'ping', 'ping']);
  expect(await proxy.metric('connections_total', 'over_limit')).toBe(5);

  modest[0].destroy();
  await eventually(() => dialFrom(proxy, GREEDY));
});

test('silent connections give way to each other and to a client, and never end an established one', async () => {
  const proxy = await startProxy(await startApp(), { maxConnections: 3 });
  const established = [await dialFrom(proxy, GREEDY), await dialFrom(proxy, GREEDY)];
  const silent = [];
  for (const _ of [1, 2, 3, 4, 5, 6]) silent.push(await proxy.dialPlain(MODEST).catch(() => ({})));
  established.push(await dialFrom(proxy, GREEDY));
  await Promise.all(silent.slice(0, 4).map(({ gone }) => gone));
  for (const client of established) expect(await echo(client)).toBe('ping');
});

test('a client that has gone is freed though the app stays silent, and an answer that keeps coming is not cut off', async () => {
  const silent = await startProxy(await startApp((socket) => socket.resume()), { lingerMs: 200 });
  const gone = await silent.dial();
  gone.end('request', () => gone.destroy());
  await eventually(async () => expect(await silent.metric('connections_total', 'forwarded')).toBe(1));
  await eventually(async () => expect(await silent.metric('open_connections')).toBe(0));

  const drip = async (socket) => {
    for await (const _ of setInterval(50)) if (!socket.write('x') || socket.bytesWritten === 30) return socket.end();
  };
  const slow = await startProxy(await startApp(drip), { lingerMs: 1000 });
  expect(await text((await slow.dial()).end('request'))).toHaveLength(30);
});

test('over the budget, the address with most stalled connections loses those that have waited longest', () => {
  const ended = [];
  const connection = (address, name) => ({ address, giveWay: (limit) => ended.push(`${name} ${limit}`) });
  const [modest, drained, first, second] = [
    connection(MODEST, 'modest'),
    ...['drained', 'first', 'second'].map((name) => connection(GREEDY, name)),
  ];
  // Of 8 MiB, a third may wait.
  const budget = new BufferBudget({ count: 4 }, 4);
  for (const each of [modest, drained]) budget.hold(each, MIB);
  budget.release(drained, MIB);
  budget.hold(first, MIB);
  expect(ended).toEqual([]);
  budget.hold(second, MIB);
  expect(ended).toEqual(['first buffers']);

  // The write of a connection that has been ended still reports back, and frees nothing twice.
  budget.release(first, MIB);
  budget.hold(drained, MIB);
  expect(ended).toEqual(['first buffers', 'second buffers']);
});

test('the more connections are open, the less each one reads at once', () => {
  const readWith = (count) => new BufferBudget({ count }, 2000).readBytes;
  expect([0, 100, 500, 2000, 100_000].map(readWith)).toEqual([65_536, 65_536, 16_384, 4096, 4096]);
});
