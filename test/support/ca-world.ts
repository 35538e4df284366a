/** Two replicas of a managed CA over one Secret, on a simulated clock. */
import { ManagedCa } from '../../issuer/ca/managed/managed-ca.ts';
import { SECRETS } from '../../kube/resources.ts';
import { MemoryCluster } from '../../rig/memory-cluster.ts';

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;
const REF = { namespace: 'podtls', name: 'podtls-ca-test' };

export class World {
  now = Date.parse('2030-01-01T00:00:00Z');
  published = true;
  podsBehind = false;
  options = {
    lifetimeSeconds: (360 * DAY) / 1000,
    maxLeafSeconds: (7 * DAY) / 1000,
    annotations: {},
    isTrustedByAll: () => !this.podsBehind,
  };
  readonly cluster = new MemoryCluster();
  replicas = [this.newReplica(), this.newReplica()];
  /** What each replica last reported. */
  states = [];

  newReplica() {
    const context = {
      cluster: this.cluster,
      settings: REF,
      clock: { now: () => this.now },
      log: { info() {} },
      own: { secret: () => this.secret },
      isPublished: () => this.published,
    };
    return new ManagedCa(context, REF.name, 'test');
  }

  get secret() {
    return this.cluster.list(SECRETS)[0];
  }

  get text() {
    return this.secret && atob(this.secret.data['ca.json']);
  }

  store(text) {
    this.cluster.put(SECRETS, { metadata: REF, data: { 'ca.json': btoa(text) } });
  }

  deleteSecret() {
    return this.cluster.delete(SECRETS, REF);
  }

  /** Both replicas act at once on the same view, again and again until neither writes. Gives the first one's state. */
  async settle() {
    for (let round = 0; round < 10; round++) {
      const before = this.secret?.metadata.resourceVersion;
      this.states = await Promise.all(this.replicas.map((replica) => replica.reconcile(this.options)));
      if (this.secret?.metadata.resourceVersion === before) return this.states[0];
    }
    throw new Error('the replicas never stop writing');
  }

  /** Lets time pass, and wakes the replicas only when they asked for it. */
  async run(ms, atEachStop = () => {}) {
    const end = this.now + ms;
    for (;;) {
      const { requeueAt, problem } = await this.settle();
      atEachStop();
      if (this.now >= end) return this.states[0];
      // Retries every few seconds would change nothing here.
      this.now = problem ? end : Math.min(Math.ceil(requeueAt), end);
    }
  }
}
