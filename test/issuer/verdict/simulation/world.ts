/** A cluster in memory with random workloads and issuer replicas, on fake timers that move a second at a time. */
import { setImmediate } from 'node:timers/promises';
import { vi } from 'vitest';
import { TURNS_CONFIG_MAP } from '../../../../issuer/controllers/pods/turn-store.ts';
import { ApiError } from '../../../../kube/cluster.ts';
import { CONFIG_MAPS, NAMESPACES, SECRETS, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../../../kube/resources.ts';
import { installedCluster } from '../../../../rig/local-podtls.ts';
import {
  INJECTION_ENABLED,
  INJECTION_LABEL,
  RECORD_ANNOTATION,
  ROTATE_ANNOTATION,
} from '../../../../shared/contract/names.ts';
import { between, chance, pick, seconds } from './chance.ts';
import { Replica } from './replica.ts';
import { SERVICE_LABELS, Workload } from './workload.ts';

const NAMESPACE_NAMES = ['shop', 'bank'];
/** The longest silence of a watch. It is past the age at which a cache counts as stale. */
export const MAX_LAG_MS = 150_000;
const after = (least, most) => Date.now() + seconds(least, most);

/** Each gets a random replica, workload and pod. The pod is undefined if that workload has none. */
const FAULTS = {
  lag({ replica }) {
    const kind = pick(['pods', 'pods', 'configmaps', 'secrets']);
    if (!(replica.connection.silentUntil[kind] >= Date.now()))
      replica.connection.silentUntil[kind] = after(2, MAX_LAG_MS / 1000);
  },
  failWrites: ({ replica }) => Object.assign(replica.connection, { writesFailUntil: after(2, 40) }),
  restartReplica({ world, replica }) {
    replica.stop();
    world.replicas[world.replicas.indexOf(replica)] = new Replica(world);
  },
  cutOff: ({ pod }) => pod && Object.assign(pod, { cutOffUntil: after(10, 400) }),
  crash: ({ pod }) => pod?.crash(seconds(2, 60)),
  stall: ({ pod }) => pod?.stall(seconds(5, 120)),
  deletePod: ({ workload, pod }) => pod && workload.deletePod(pod),
  fillQuota: ({ workload }) => Object.assign(workload, { quotaFullUntil: after(30, 300) }),
  spendBudget: ({ workload }) => Object.assign(workload, { budgetSpentUntil: after(10, 200) }),
  scale: ({ workload }) => workload.scale(),
  // Once for each pod, and not beside a reload: a reader that keeps it up hides a stale app, as the docs say.
  readKey({ pod }) {
    if (!pod?.loaded || pod.wasReadByPerson || pod.app.config.reload.kind !== 'auto') return;
    pod.wasReadByPerson = true;
    pod.sidecar.keyRead();
  },
};

export class World {
  cluster = installedCluster();
  classAnnotations = {};
  hasFaults = false;
  /** The stacks of errors that a reconcile loop has caught. */
  crashes = [];
  workloads = [];
  /** The CA's roots as its Secret has them, the oldest first. */
  roots = [];

  /** `evicting` is called just before a pod that podtls evicts terminates, and `recorded` with each record that is stored. */
  constructor({ evicting, recorded }) {
    const { cluster } = this;
    const [registration] = cluster.list(WEBHOOK_CONFIGURATIONS);
    registration.webhooks[0].clientConfig.caBundle = btoa('a root');
    cluster.put(WEBHOOK_CONFIGURATIONS, registration);
    for (const name of NAMESPACE_NAMES) {
      cluster.put(NAMESPACES, { metadata: { name, labels: { [INJECTION_LABEL]: INJECTION_ENABLED } } });
      cluster.put(SERVICES, { metadata: { namespace: name, name: 'shared' }, spec: { selector: SERVICE_LABELS } });
    }
    cluster.intercept('evict', async (_proceed, { uid }, options) => {
      const pod = this.pods.find((each) => each.uid === uid);
      if (!pod) throw new ApiError(404, 'not found');
      if (pod.endsAt) return;
      if (Date.now() < pod.workload.budgetSpentUntil) throw new ApiError(429, 'the disruption budget is spent');
      if (options?.dryRun) return;
      evicting(pod);
      pod.workload.evict(pod);
    });
    cluster.intercept('patchStatus', async (proceed, { uid }, annotations, condition) => {
      const pod = this.pods.find((each) => each.uid === uid);
      await proceed();
      pod.health = condition.status;
      recorded(pod, JSON.parse(annotations[RECORD_ANNOTATION]));
    });
    for (const method of ['create', 'replace']) {
      cluster.intercept(method, async (proceed, resource) => {
        const stored = await proceed();
        if (resource === SECRETS) this.roots = JSON.parse(atob(stored.data['ca.json'])).generations;
        return stored;
      });
    }
    this.replicas = Array.from({ length: between(1, 3) }, () => new Replica(this));
  }

  get pods() {
    return this.workloads.flatMap(({ pods }) => pods);
  }

  get turns() {
    const [stored] = this.cluster.list(CONFIG_MAPS, { name: TURNS_CONFIG_MAP });
    return Object.values(stored?.data ?? {}).map((text) => JSON.parse(text));
  }

  deploy(count) {
    for (let index = 0; index < count; index++)
      this.workloads.push(new Workload(this, pick(NAMESPACE_NAMES), `app-${index}`));
  }

  endFaults() {
    this.hasFaults = false;
    for (const workload of this.workloads) Object.assign(workload, { quotaFullUntil: 0, budgetSpentUntil: 0 });
    for (const pod of this.pods) pod.cutOffUntil = 0;
  }

  rotate() {
    this.classAnnotations = { [ROTATE_ANNOTATION]: `${Date.now()}` };
  }

  async tick() {
    vi.advanceTimersByTime(1000);
    await setImmediate();
    if (this.hasFaults && chance(0.12)) {
      const workload = pick(this.workloads);
      const victims = { world: this, replica: pick(this.replicas), workload, pod: pick(workload.members) };
      pick(Object.values(FAULTS))(victims);
    }
    for (const replica of this.replicas) await replica.tick();
    const serving = this.replicas.filter(({ isServing }) => isServing);
    for (const workload of this.workloads) workload.tick(serving);
  }

  stop() {
    for (const replica of this.replicas) replica.stop();
  }
}
