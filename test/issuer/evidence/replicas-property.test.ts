/** Random pods, replicas and restarts around the real reconcilers, on a simulated clock. Caches lag, and writes fail. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ManagedCa } from '../../../issuer/ca/managed/managed-ca.ts';
import { EvidenceReconciler } from '../../../issuer/controllers/pods/evidence-reconciler.ts';
import { parsePolicy } from '../../../issuer/policy/policy.ts';
import { ApiError } from '../../../kube/cluster.ts';
import { CONFIG_MAPS, SECRETS } from '../../../kube/resources.ts';
import { MemoryCluster } from '../../../rig/memory-cluster.ts';
import { rootId } from '../../../shared/x509/certificate.ts';

const RUNS = 40;
const LEAF_MS = 60_000;
const POLICY = parsePolicy('test', { namespaceSelector: {}, source: {} });
const NAMESPACE = { name: 'shop', labels: { 'podtls.io/injection': 'enabled' } };
/** `forgetful` has a hook that succeeds and loads no roots. */
const KINDS = ['once', 'hook', 'forgetful', 'evict'];

class Replica {
  constructor(world) {
    this.world = world;
    this.sync();
    const context = {
      cluster: world.cluster,
      settings: { namespace: 'podtls', eviction: true },
      className: 'test',
      clock: { now: () => world.now },
      log: { info() {} },
      own: { secret: () => this.secret, configMap: () => this.ledger, classes: { get() {} } },
      isPublished: () => true,
      events: { emit() {}, setState: () => true },
      workloads: { namespaces: { values: () => [NAMESPACE] }, pods: { values: () => this.pods, get() {} } },
    };
    this.ca = new ManagedCa(context, 'ca', 'test');
    this.evidence = new EvidenceReconciler(context, () => {});
  }

  /** Its caches catch up only here. */
  sync() {
    const { cluster, pods } = this.world;
    [this.secret] = cluster.list(SECRETS);
    const [ledger] = cluster.list(CONFIG_MAPS);
    if (ledger?.metadata.resourceVersion !== this.ledger?.metadata.resourceVersion) this.ledger = ledger;
    this.pods = pods.map(({ uid, kind, createdAt, startedAt, terminating }) => ({
      ...{ namespace: 'shop', name: uid, uid, createdAt, owner: kind, readySince: startedAt, terminating },
      credentials: [{ name: 'default', class: 'test', evicts: kind === 'evict', appStartedAt: startedAt }],
    }));
  }

  async reconcile() {
    const { roots, status } = await this.ca.reconcile({
      lifetimeSeconds: 365 * 86_400,
      maxLeafSeconds: LEAF_MS / 1000,
      annotations: this.world.annotations,
      isTrustedByAll: (root) => this.evidence.isTrustedByAll(root),
    });
    this.roots = roots?.map(rootId);
    if (roots) this.evidence.setTrust({ policy: POLICY, roots, ca: status });
    await this.evidence.reconcile();
  }
}

class World {
  now = Date.parse('2030-01-01T00:00:00Z');
  annotations = {};
  pods = [];
  made = 0;
  cluster = new MemoryCluster();
  writesFail = false;

  constructor(replicas) {
    this.replicas = Array.from({ length: replicas }, () => new Replica(this));
    this.cluster.intercept('replace', (proceed, resource) =>
      this.writesFail && resource === CONFIG_MAPS ? Promise.reject(new ApiError(500, 'no')) : proceed(),
    );
    this.cluster.intercept('evict', async (_proceed, { uid }) => {
      const pod = this.pods.find((each) => each.uid === uid);
      if (!pod) throw new ApiError(404, 'gone');
      expect(
        this.pods.filter((each) => each !== pod && each.terminating),
        'another member is down',
      ).toEqual([]);
      expect(pod.kind).toBe('evict');
      pod.terminating = true;
    });
  }

  get stored() {
    return JSON.parse(atob(this.cluster.list(SECRETS)[0].data['ca.json'])).generations;
  }

  /** A new pod gets every stored root in its first files. */
  addPod(kind) {
    const roots = this.stored.map(({ id }) => id);
    const uid = `${this.made++}`.padStart(12, '0');
    this.pods.push({ uid, kind, createdAt: this.now, startedAt: this.now + 1, files: roots, trusts: roots });
  }

  /** The sidecar takes the replica's bundle, the app does what it does, and the next poll reports it. */
  poll(pod, replica) {
    const cached = replica.pods.find(({ uid }) => uid === pod.uid);
    if (!cached || !replica.roots) return;
    if (replica.roots.some((root) => !pod.files.includes(root))) {
      Object.assign(pod, { files: replica.roots, addedAt: this.now });
      if (pod.kind === 'hook') pod.trusts = pod.files;
    }
    const probe =
      pod.kind === 'forgetful' ? (pod.trusts.length < pod.files.length ? 'rejected' : 'trusted') : undefined;
    const report = { addedAt: pod.addedAt, loaded: ['hook', 'forgetful'].includes(pod.kind), probe };
    replica.evidence.hear(cached, cached.credentials[0], report);
  }

  restartApp(pod) {
    Object.assign(pod, { startedAt: this.now, trusts: pod.files });
  }

  replaceEvicted() {
    const gone = this.pods.filter(({ terminating }) => terminating);
    this.pods = this.pods.filter(({ terminating }) => !terminating);
    for (const { kind } of gone) this.addPod(kind);
  }

  async everyone(step) {
    for (const replica of this.replicas) {
      replica.sync();
      await replica.reconcile();
      step?.(replica);
    }
  }

  /** Whether the next root signs. If it does, every running app must really trust it. */
  hasSwitched() {
    const [, next] = this.stored;
    if (!(Date.parse(next?.signsFrom) <= this.now)) return false;
    expect(this.pods.filter(({ trusts }) => !trusts.includes(next.id))).toEqual([]);
    expect(Date.parse(next.signsFrom) - Date.parse(next.createdAt)).toBeGreaterThanOrEqual(LEAF_MS);
    return true;
  }
}

const pick = (items, index) => items[index % items.length];
const ACTS = {
  wait: (world, a) => Object.assign(world, { now: world.now + a * 1000 }),
  sync: (world, a) => pick(world.replicas, a).sync(),
  reconcile: (world, a) => pick(world.replicas, a).reconcile(),
  everyone: (world) => world.everyone(),
  poll: (world, a, b) => world.poll(pick(world.pods, a), pick(world.replicas, b)),
  restartReplica: (world, a) => world.replicas.splice(a % world.replicas.length, 1, new Replica(world)),
  restartApp: (world, a) => world.restartApp(pick(world.pods, a)),
  addPod: (world, a) => world.addPod(pick(KINDS, a)),
  replaceEvicted: (world) => world.replaceEvicted(),
  failWrites: (world, a) => Object.assign(world, { writesFail: a % 3 === 0 }),
  loseLedger: (world) => world.cluster.delete(CONFIG_MAPS, { namespace: 'podtls', name: 'podtls-evidence-test' }),
};
const act = fc.constantFrom(...Object.keys(ACTS), 'poll', 'poll', 'poll', 'reconcile', 'everyone', 'wait');

test('the switch never comes before every app trusts the root, and comes once all do', async () => {
  let heldUp = 0;
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 3 }),
    fc.array(fc.constantFrom(...KINDS, 'evict'), { minLength: 1, maxLength: 6 }),
    fc.array(fc.tuple(act, fc.nat(40), fc.nat(2)), { minLength: 60, maxLength: 150 }),
    async (replicas, kinds, history) => {
      const world = new World(replicas);
      for (let round = 0; round < 2; round++) await world.everyone();
      for (const kind of kinds) world.addPod(kind);
      world.now += 3_600_000;
      world.annotations = { 'podtls.io/rotate': '1' };
      for (let round = 0; round < 2; round++) await world.everyone();

      for (const [name, a, b] of history) {
        world.now += 10;
        await ACTS[name](world, a, b);
        if (world.hasSwitched()) return;
      }
      heldUp++;

      // Now the faults end, every pod polls, and those that podtls does not evict are restarted.
      world.writesFail = false;
      for (let round = 0; round < 40; round++) {
        world.now += 15_000;
        world.replaceEvicted();
        for (const pod of world.pods) if (pod.kind !== 'evict') world.restartApp(pod);
        await world.everyone((replica) => {
          for (const pod of world.pods) world.poll(pod, replica);
        });
        if (world.hasSwitched()) return;
      }
      expect.fail('the rotation never finished');
    },
  );
  await fc.assert(property, { seed: 12, numRuns: RUNS, endOnFailure: true });
  expect(heldUp).toBeGreaterThan(RUNS / 4);
  expect(heldUp).toBeLessThan(RUNS);
}, 240_000);
