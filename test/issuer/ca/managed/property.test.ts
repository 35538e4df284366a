import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DAY, HOUR, World } from '../../../support/ca-world.ts';

const RUNS = 20;

const span = (maxDays) => fc.integer({ min: 1, max: maxDays * 24 }).map((hours) => hours * HOUR);
const event = (kind, value = fc.constant(0)) => fc.record({ kind: fc.constant(kind), value });
const events = fc.array(
  fc.oneof(
    { arbitrary: event('run', span(3)), weight: 3 },
    { arbitrary: event('run', span(60)), weight: 2 },
    event('absent', span(100)),
    event('caLifetime', fc.constantFrom(8 * DAY, 30 * DAY, 90 * DAY)),
    event('maxLeaf', fc.constantFrom(HOUR, DAY, 7 * DAY, 60 * DAY)),
    event('rotate'),
    event('podsBehind', fc.boolean()),
    event('restart', fc.constantFrom(0, 1)),
    event('deleted'),
    event('unpublished', span(1)),
    event('damaged', span(1)),
  ),
  { minLength: 10, maxLength: 25 },
);

const act = {
  run: (world, ms, check) => world.run(ms, check),
  absent: (world, ms) =>
    Object.assign(world, { now: world.now + ms, replicas: [world.newReplica(), world.newReplica()] }),
  caLifetime: (world, ms) => Object.assign(world.options, { lifetimeSeconds: ms / 1000 }),
  maxLeaf: (world, ms) => Object.assign(world.options, { maxLeafSeconds: ms / 1000 }),
  rotate: (world) => Object.assign(world.options.annotations, { 'podtls.io/rotate': `${world.now}` }),
  podsBehind: (world, podsBehind) => Object.assign(world, { podsBehind }),
  restart: (world, index) => world.replicas.splice(index, 1, world.newReplica()),
  deleted: (world) => world.deleteSecret(),
  async unpublished(world, ms, check) {
    world.published = false;
    await world.run(ms, check);
    world.published = true;
  },
  async damaged(world, ms, check) {
    const backup = world.text;
    world.store(backup.slice(0, 100));
    await world.run(ms, check);
    world.store(backup);
  },
};

/** The worst peer: it takes the longest leaf with the trust of that moment, and never hears from the issuer again. */
function newPeer(world, index) {
  const { notAfter, longestLeafMs } = world.replicas[index].signer();
  const { status } = world.states[index];
  const signedBy = status.roots.find(({ role }) => role === 'signing').id;
  return { signedBy, trusts: status.roots.map(({ id }) => id), ends: Math.min(world.now + longestLeafMs, notAfter) };
}

test('a peer that holds a valid leaf trusts every other valid leaf, whatever happens to the CA', async () => {
  const signers = new Set();
  const property = fc.asyncProperty(events, async (history) => {
    const world = new World();
    world.options.lifetimeSeconds = (30 * DAY) / 1000;
    let peers = [];
    const check = () => {
      const fresh = [newPeer(world, 0), newPeer(world, 1)];
      signers.add(fresh[0].signedBy);
      // A root stops signing 5 s before it ends, and its last leaves are not worth waiting for.
      peers = [...peers.filter(({ ends }) => ends > world.now + 5000), ...fresh];
      const needed = new Set(peers.map(({ signedBy }) => signedBy));
      expect(peers.filter(({ trusts }) => [...needed].some((id) => !trusts.includes(id)))).toEqual([]);
    };
    await world.run(0, check);
    for (const { kind, value } of history) {
      await act[kind](world, value, check);
      await world.run(0, check);
    }
  });
  await fc.assert(property, { seed: 5, numRuns: RUNS, endOnFailure: true });
  expect(signers.size).toBeGreaterThan(3 * RUNS);
}, 240_000);
