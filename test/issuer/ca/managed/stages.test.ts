import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { DAY, HOUR, World } from '../../../support/ca-world.ts';

const ids = ({ status }) => status.roots.map(({ id }) => id);
const roles = ({ status }) => status.roots.map(({ role }) => role);

async function started() {
  const world = new World();
  return { world, first: await world.settle() };
}

function annotate(world, name, value) {
  world.options.annotations[`podtls.io/${name}`] = value;
  return world.settle();
}

test('two replicas that start at once agree on one CA', async () => {
  const { world, first } = await started();
  expect(roles(first)).toEqual(['signing']);
  expect(world.states[1].status).toEqual(first.status);
});

test('the status shows each stage and its end', async () => {
  const world = new World();
  const seen = [];
  await world.run(359 * DAY, () => {
    const { stage, nextStageAt } = world.states[0].status;
    const line = `${stage} until ${nextStageAt}: ${roles(world.states[0])}`;
    if (seen.at(-1) !== line) seen.push(line);
  });
  expect(seen).toEqual([
    'Steady until 2030-06-30T00:00:00Z: signing',
    // The root expires on 27 December. That is less 7 days for a leaf, and less 1% of 360 days.
    'Waiting until 2030-12-16T09:36:00Z: signing,next',
    'Retiring until 2030-12-23T09:36:00Z: retired,signing',
    'Steady until 2030-12-27T00:00:00Z: retired,signing',
  ]);
  expect(roles(await world.run(DAY))).toEqual(['signing', 'next']);
});

test('the wait counts from the real publication', async () => {
  const { world } = await started();
  world.published = false;
  await annotate(world, 'rotate', '1');
  expect((await world.run(200 * DAY)).status.stage).toBe('Publishing');
  world.published = true;
  expect(Date.parse((await world.settle()).status.nextStageAt)).toBe(world.now + 7 * DAY);
});

test('after a lifetime is lowered, one rotation waits for the longer leaves', async () => {
  const { world } = await started();
  world.options.maxLeafSeconds = 3600;
  expect(Date.parse((await annotate(world, 'rotate', '1')).status.nextStageAt)).toBe(world.now + 7 * DAY);
  await world.run(7 * DAY);
  expect(Date.parse((await annotate(world, 'rotate', '2')).status.nextStageAt)).toBe(world.now + HOUR);
});

test('each new value of podtls.io/rotate starts one rotation, and removing it none', async () => {
  const { world } = await started();
  expect(roles(await annotate(world, 'rotate', 'a'))).toEqual(['signing', 'next']);
  expect(roles(await annotate(world, 'rotate', 'b'))).toEqual(['signing', 'next']);
  await world.run(20 * DAY);
  expect(roles(await annotate(world, 'rotate', undefined))).toEqual(['retired', 'signing']);
  expect(roles(await annotate(world, 'rotate', 'c'))).toEqual(['retired', 'signing', 'next']);
});

describe('while a pod is behind', () => {
  const LAST_SAFE_MOMENT = '2030-12-16T09:36:00Z';

  async function held() {
    const { world } = await started();
    world.podsBehind = true;
    await annotate(world, 'rotate', '1');
    return world;
  }

  test('a rotation on demand waits, and switches as soon as the pod has caught up', async () => {
    const world = await held();
    expect((await world.run(30 * DAY)).status).toMatchObject({
      stage: 'Waiting',
      earliestSwitchAt: '2030-01-08T00:00:00Z',
      nextStageAt: LAST_SAFE_MOMENT,
    });
    world.podsBehind = false;
    expect(roles(await world.settle())).toEqual(['retired', 'signing']);
  });

  test('it switches at the last safe moment, and the root after it has been published for months by then', async () => {
    const world = await held();
    expect(roles(await world.run(181 * DAY))).toEqual(['signing', 'next', 'next']);
    expect(roles(await world.run(Date.parse(LAST_SAFE_MOMENT) - 1000 - world.now))[0]).toBe('signing');
    expect(roles(await world.run(1000))[0]).toBe('retired');
  });

  test('podtls.io/force-switch ends the wait for pods, but not that for leaves, and not that of a later root', async () => {
    const world = await held();
    const [, next] = ids(world.states[0]);
    expect((await annotate(world, 'force-switch', next)).status.nextStageAt).toBe('2030-01-08T00:00:00Z');
    expect(roles(await world.run(7 * DAY))).toEqual(['retired', 'signing']);
    await annotate(world, 'rotate', '2');
    expect(roles(await world.run(30 * DAY))).toEqual(['retired', 'signing', 'next']);
  });

  test('a lowered CA lifetime publishes a root, which waits too', async () => {
    const { world } = await started();
    await world.run(100 * DAY);
    world.podsBehind = true;
    world.options.lifetimeSeconds = (90 * DAY) / 1000;
    expect(roles(await world.run(20 * DAY))).toEqual(['signing', 'next']);
    world.podsBehind = false;
    expect(roles(await world.settle())).toEqual(['retired', 'signing']);
  });

  test('a distrust waits for nothing', async () => {
    const world = await held();
    expect(roles(await annotate(world, 'distrust', ids(world.states[0])[0]))).toEqual(['signing']);
  });
});

test('a request brings a scheduled rotation forward, and makes no further root', async () => {
  const { world } = await started();
  const scheduled = await world.run(200 * DAY);
  expect(scheduled.status.earliestSwitchAt).toBeUndefined();
  const state = await annotate(world, 'rotate', '1');
  expect([ids(state), roles(state)]).toEqual([ids(scheduled), ['retired', 'signing']]);
});

test("a replica whose clock is behind does not undo another's switch", async () => {
  const { world } = await started();
  await annotate(world, 'rotate', '1');
  await world.run(7 * DAY);
  const stored = world.text;
  world.now -= 1000;
  world.podsBehind = true;
  await world.settle();
  expect(world.text).toBe(stored);
});

test('a root that is not yet valid signs nothing and is kept, until it is valid or distrusted', async () => {
  const { world, first } = await started();
  const stored = world.text;
  world.now -= 400 * DAY;
  expect((await world.run(DAY)).problem).toMatchObject({ reason: 'CANotYetValid' });
  expect([world.replicas[0].signer(), world.replicas[0].signer(ids(first)[0])]).toEqual([undefined, undefined]);
  await world.deleteSecret();
  await world.settle();
  expect(world.text).toBe(stored);

  const state = await annotate(world, 'distrust', ids(first)[0]);
  expect([state.problem, roles(state)]).toEqual([undefined, ['signing']]);
  expect(world.replicas[0].signer()).toBeDefined();
});

test('beside a root from the future, the valid one signs on', async () => {
  const { world, first } = await started();
  const { now } = world;
  await world.run(359 * DAY);
  world.now = now;
  expect((await world.settle()).problem.reason).toBe('CANotYetValid');
  expect(world.replicas[0].signer().notAfter).toBe(Date.parse(first.status.notAfter));
});

test('when every root has expired, a new one signs at once', async () => {
  const { world, first } = await started();
  world.now += 400 * DAY;
  const state = await world.settle();
  expect(roles(state)).toEqual(['signing']);
  expect(ids(state)).not.toEqual(ids(first));
});

describe('podtls.io/distrust', () => {
  const byOpenssl = (root) =>
    execFileSync('openssl', ['x509', '-noout', '-fingerprint', '-sha256'], { input: `${root}`, encoding: 'utf8' });

  test.each([
    ['its ID', (id) => id],
    ['a list as pasted', (id) => ` ["${id.toUpperCase()}",\t${id},]\r\n`],
    ['its fingerprint', (_, root) => root.fingerprint256],
    ["OpenSSL's line", (_, root) => byOpenssl(root)],
  ])('drops a root and its key, given %s', async (_, spell) => {
    const { world, first } = await started();
    const [{ key }] = JSON.parse(world.text).generations;
    const state = await annotate(world, 'distrust', spell(ids(first)[0], first.roots[0]));
    expect(state.problem).toBeUndefined();
    expect(roles(state)).toEqual(['signing']);
    expect(ids(state)).not.toEqual(ids(first));
    expect(world.text).not.toContain(key.split('\n')[1]);
  });

  test('lets a waiting root take over', async () => {
    const { world } = await started();
    const [old, next] = ids(await annotate(world, 'rotate', '1'));
    expect((await annotate(world, 'distrust', old)).status.roots).toMatchObject([{ id: next, role: 'signing' }]);
  });

  test('reports an ID that names no root, and signs on', async () => {
    const { world, first } = await started();
    const { problem } = await annotate(world, 'distrust', ids(first)[0].slice(0, 15));
    expect(problem).toMatchObject({ reason: 'UnknownRoot', message: expect.stringContaining(ids(first)[0]) });
    expect(world.replicas[0].signer()).toBeDefined();
  });

  test('holds while the Secret is damaged, and after an old backup is restored', async () => {
    const { world, first } = await started();
    const backup = world.text;
    world.store('damaged');
    expect((await annotate(world, 'distrust', ids(first)[0])).roots).toEqual([]);
    expect(world.replicas[0].signer()).toBeUndefined();
    world.store(backup);
    expect(ids(await world.settle())).not.toContain(ids(first)[0]);
  });
});

describe('the Secret', () => {
  const edit = (change) => (text) => JSON.stringify(change(JSON.parse(text)));
  const editRoot = (fields) => edit((ca) => ({ ...ca, generations: [{ ...ca.generations[0], ...fields }] }));

  test.each([
    ['empty', () => '', 'is missing or is not JSON'],
    ['cut short', (text) => text.slice(0, -200), 'is missing or is not JSON'],
    ['without roots', edit((ca) => ({ ...ca, generations: [] })), 'generations'],
    ['with a damaged key', editRoot({ key: 'x' }), 'a key in it is damaged'],
    ['with a damaged certificate', editRoot({ certificate: 'x' }), 'a certificate in it is damaged'],
    ['of a newer version', edit((ca) => ({ ...ca, version: 2 })), 'format version 2, from a newer podtls'],
  ])('is never replaced when %s, and can be restored', async (_, damage, cause) => {
    const { world, first } = await started();
    const backup = world.text;
    world.store(damage(backup));
    world.replicas[1] = world.newReplica();
    await world.run(200 * DAY);
    expect(world.text).toBe(damage(backup));
    for (const { problem } of world.states) {
      expect(problem).toMatchObject({ reason: 'CAUnreadable', message: expect.stringContaining(cause) });
      expect(problem.message).not.toMatch(/PRIVATE|MI[GI]/);
    }
    expect(world.replicas.map((replica) => replica.signer() !== undefined)).toEqual([true, false]);

    world.store(backup);
    await world.settle();
    expect(world.states.map((state) => [state.problem, ids(state)[0]])).toEqual(
      world.replicas.map(() => [undefined, ids(first)[0]]),
    );
  });

  test('when damaged and then deleted, is written by the replica that remembers it', async () => {
    const { world } = await started();
    const backup = world.text;
    world.store('damaged');
    world.replicas[1] = world.newReplica();
    await world.settle();
    await world.deleteSecret();
    await world.replicas[1].reconcile(world.options);
    await world.settle();
    expect(world.text).toBe(backup);
  });

  test('when deleted, remembered by nobody and recorded in no class, is made anew', async () => {
    const world = new World();
    world.store('damaged');
    await world.settle();
    await world.deleteSecret();
    expect(roles(await world.run(60_000))).toEqual(['signing']);
  });
});
