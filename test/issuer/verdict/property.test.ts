/**
 * Random pods, faults, replicas and restarts around the real controllers, on a simulated clock. The seed decides all but
 * the CA's keys. `PODTLS_SEEDS=100-400` runs other seeds.
 */
import { expect, test, vi } from 'vitest';
import { between, chance, seed } from './simulation/chance.ts';
import { MAX_CALL_MS } from './simulation/connection.ts';
import { LIFETIME_MS } from './simulation/sidecar.ts';
import { MAX_LAG_MS, World } from './simulation/world.ts';

const [FIRST_SEED, LAST_SEED] = (process.env.PODTLS_SEEDS ?? '1-4').split('-').map(Number);
/** The time that a sound replica gets to write a verdict, with one attempt that meets a conflict. */
const WRITE_MS = 15_000;
/** From the reads that an eviction rests on to its arrival: the life of a claim, and a call before and after. */
const DECISION_MS = 15_000 + 2 * MAX_CALL_MS;

class Run {
  world = new World({
    evicting: (pod) => this.checkEviction(pod),
    recorded: (pod, record) => this.checkRecord(pod, record),
  });
  violations = [];
  seen = { evictions: 0, expiries: new Set(), switches: 0, heldUp: 0 };
  #signing = 1;
  #newestRecorded = new Map();

  /** An app that holds an expired certificate is never healthy. */
  checkHealth() {
    const now = Date.now();
    if (!this.world.replicas.some(({ soundSince }) => soundSince + WRITE_MS <= now)) return;
    for (const pod of this.world.pods) {
      if (pod.endsAt || !(pod.holds?.notAfter <= now)) continue;
      this.seen.expiries.add(pod.uid);
      if (pod.health === 'True') this.violate(pod, 'is healthy with an expired certificate');
    }
  }

  /** A switch never comes before the longest leaf has expired, or while an app lacks the root. */
  checkSwitch() {
    const next = this.world.roots[this.#signing];
    if (!next) return;
    const isDue = Date.now() >= Date.parse(next.createdAt) + LIFETIME_MS;
    const lacking = this.world.pods.filter(
      ({ loaded, sidecar }) => (loaded ?? sidecar.files)?.roots.includes(next.id) === false,
    );
    if (!(Date.parse(next.signsFrom) <= Date.now())) {
      if (isDue && lacking.length > 0) this.seen.heldUp = 1;
      return;
    }
    if (!isDue) this.violations.push('the switch came before the last leaf without the root had expired');
    for (const pod of lacking) this.violate(pod, 'lacks the root at the switch');
    this.#signing++;
    this.seen.switches++;
  }

  /** An eviction never leaves a controller two pods short, unless the other one failed too late for podtls to know. */
  checkEviction(pod) {
    const { workload } = pod;
    const { app, owner, members, wanted } = workload;
    // Only the cache tells of the pods of a controller that podtls cannot read.
    const knownBefore = Date.now() - DECISION_MS - (workload.resource ? 0 : MAX_LAG_MS);
    const wasServing = pod.isReady && pod.changedAt < Date.now() - DECISION_MS;
    const isDown = (other) => other !== pod && !other.isReady && other.changedAt < knownBefore;
    const sharesService = (other) =>
      other !== workload && other.namespace === workload.namespace && other.labels.service && workload.labels.service;
    this.seen.evictions++;
    if (workload.resource && members.length < wanted && workload.disturbedAt < knownBefore)
      this.violate(pod, 'was evicted while its controller lacked a pod');
    if (owner && wasServing && members.some(isDown)) this.violate(pod, 'was evicted while another was not Ready');
    if (wasServing && workload.awaitsReplacement)
      this.violate(pod, 'was evicted before the last replacement was Ready');
    if (this.world.workloads.some((other) => sharesService(other) && other.owner && other.awaitsReplacement))
      this.violate(pod, 'was evicted before the last replacement in its Service was Ready');
    const mayBeEvicted =
      app.config.onTrustChange === 'evict' || (owner && app.config.reload.kind === 'auto' && app.takes.length === 0);
    if (!mayBeEvicted) this.violate(pod, 'was evicted for no cause');
  }

  /** No replica stores a report over a newer one. */
  checkRecord(pod, { credentials: [{ report }] }) {
    const issuedAt = report?.certificate.issuedAt ?? 0;
    if (issuedAt < this.#newestRecorded.get(pod))
      this.violate(pod, 'has a record that went back to an older certificate');
    this.#newestRecorded.set(pod, issuedAt);
  }

  violate({ name, workload }, what) {
    this.violations.push(`${new Date().toISOString()}: pod ${name} (${workload.kind}) ${what}`);
  }

  async pass(seconds, each = () => {}) {
    for (let second = 0; second < seconds && this.violations.length === 0; second++) {
      await this.world.tick();
      this.checkHealth();
      this.checkSwitch();
      if (each()) return;
    }
  }

  async play() {
    const { world } = this;
    await this.pass(10);
    world.deploy(between(4, 7));
    world.hasFaults = true;
    await this.pass(between(60, 240));
    world.rotate();
    await this.pass(420);

    // The faults end. A person replaces, one by one, the pods that are older than the root and that podtls leaves alone.
    world.endFaults();
    await this.pass(1500, () => {
      if (this.seen.switches > 0) return true;
      const createdAt = Date.parse(world.roots.at(-1).createdAt) + MAX_LAG_MS;
      const isLeft = (pod) => pod.app.config.onTrustChange !== 'evict' && pod.createdAt < createdAt && !pod.endsAt;
      const pod = chance(0.2) && world.pods.find(isLeft);
      if (pod) pod.workload.deletePod(pod);
      return false;
    });
    if (this.violations.length > 0) return;
    if (this.seen.switches === 0) this.violations.push('the switch never came');
    const open = world.turns.map(({ uid }) => uid);
    const stuck = () => world.turns.filter(({ uid }) => open.includes(uid));
    await this.pass(600, () => stuck().length === 0);
    for (const { pod } of stuck()) this.violations.push(`the turn of pod ${pod} never ended`);
  }
}

test('no app is healthy with an expired certificate, no switch is early, and no eviction leaves a controller two short', async () => {
  const total = { evictions: 0, expiries: 0, heldUp: 0 };
  for (let number = FIRST_SEED; number <= LAST_SEED; number++) {
    vi.useFakeTimers({ now: Date.parse('2030-01-01'), toFake: ['setTimeout', 'clearTimeout', 'Date', 'performance'] });
    const unseed = seed(number);
    const run = new Run();
    try {
      await run.play();
    } finally {
      run.world.stop();
      unseed();
      vi.useRealTimers();
    }
    expect.soft([...run.violations, ...run.world.crashes], `seed ${number}`).toEqual([]);
    total.evictions += run.seen.evictions;
    total.expiries += run.seen.expiries.size;
    total.heldUp += run.seen.heldUp;
  }
  const runs = LAST_SEED - FIRST_SEED + 1;
  expect(total.evictions).toBeGreaterThan(4 * runs);
  expect(total.expiries).toBeGreaterThan(2 * runs);
  expect(total.heldUp).toBeGreaterThan(runs / 2);
}, 600_000);
