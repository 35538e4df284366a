import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { SECRETS } from '../../../../kube/resources.ts';
import { DAY, World } from '../../../support/ca-world.ts';

const secret = parse(readFileSync(new URL('../../../fixtures/ca-secret-v1.yaml', import.meta.url), 'utf8'));

function restored() {
  const world = new World();
  world.now = Date.parse('2020-07-02T00:00:00Z');
  world.options.annotations = {
    'podtls.io/rotate': 'first',
    'podtls.io/distrust': JSON.parse(atob(secret.data['ca.json'])).dropped[0],
  };
  world.cluster.put(SECRETS, secret);
  return world;
}

test('a CA Secret of format version 1 opens, and its rotation goes on', async () => {
  const world = restored();
  const { problem, status } = await world.settle();
  expect(problem).toBeUndefined();
  expect(status).toMatchObject({
    stage: 'Waiting',
    nextStageAt: '2020-07-06T00:00:00Z',
    roots: [
      { id: 'f60bc71d1d4df82f', role: 'retired' },
      { id: 'edc0bfada4237be2', role: 'signing' },
      { id: 'dbdf5bc6ede21a8d', role: 'next' },
    ],
  });
  expect((await world.run(5 * DAY)).status.roots.at(-1)).toMatchObject({ id: 'dbdf5bc6ede21a8d', role: 'signing' });
  expect(world.replicas[0].signer().notAfter).toBe(Date.parse('2021-06-24T00:00:00Z'));
});

test('a switch that release 0.1.0 has scheduled waits for a pod that is behind, and keeps every key', async () => {
  const world = restored();
  const keys = (text) => JSON.parse(text).generations.map(({ key }) => key);
  const before = keys(world.text);
  world.podsBehind = true;
  expect((await world.run(30 * DAY)).status.roots.at(-1)).toMatchObject({ id: 'dbdf5bc6ede21a8d', role: 'next' });
  expect(JSON.parse(world.text).version).toBe(1);
  expect(keys(world.text)).toEqual(before);
  world.podsBehind = false;
  expect((await world.settle()).status.roots.at(-1).role).toBe('signing');
});

test('a root that release 0.1.0 had yet to publish signs after the longest leaf, as it promised', async () => {
  const world = restored();
  const ca = JSON.parse(world.text);
  delete ca.generations.at(-1).signsFrom;
  world.store(JSON.stringify(ca));
  expect((await world.run(7 * DAY)).status.roots.at(-1)).toMatchObject({ id: 'dbdf5bc6ede21a8d', role: 'signing' });
});

test('fields from a later release survive a write', async () => {
  const world = restored();
  const ca = JSON.parse(world.text);
  world.store(JSON.stringify({ ...ca, later: 1, generations: ca.generations.map((each) => ({ ...each, later: 2 })) }));
  await world.run(180 * DAY);
  expect(JSON.parse(world.text)).toMatchObject({ later: 1, generations: [{ later: 2 }, { key: expect.any(String) }] });
});
