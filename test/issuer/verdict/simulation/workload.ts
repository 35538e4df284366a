/** A controller with its pods, its quota and its disruption budget. */
import { POD_CONTROLLERS, PODS } from '../../../../kube/resources.ts';
import { APPS } from './apps.ts';
import { between, chance, pick, randomHex } from './chance.ts';
import { SimulatedPod } from './pod.ts';

export const SERVICE_LABELS = { service: 'shared' };
const CONTROLLERS = [
  { apiVersion: 'apps/v1', kind: 'ReplicaSet' },
  { apiVersion: 'apps/v1', kind: 'ReplicaSet' },
  { apiVersion: 'apps/v1', kind: 'StatefulSet' },
  // podtls cannot read how many pods this one wants.
  { apiVersion: 'argoproj.io/v1alpha1', kind: 'Rollout' },
  undefined,
];

export class Workload {
  pods = [];
  quotaFullUntil = 0;
  budgetSpentUntil = 0;
  /** When it last lost a pod, or wanted another, through no act of podtls. */
  disturbedAt = 0;
  /** Set from an eviction until a newer pod is Ready, or the workload is scaled. */
  #evictedAt;
  #status;

  constructor(world, namespace, name) {
    const controller = pick(CONTROLLERS);
    Object.assign(this, { world, namespace, name });
    this.kind = pick(Object.keys(APPS));
    this.app = APPS[this.kind];
    this.owner = controller && { ...controller, name, uid: randomHex() };
    this.resource = POD_CONTROLLERS.find(({ kind }) => kind === controller?.kind);
    this.wanted = controller ? between(1, 4) : 1;
    this.labels = chance(0.5) ? SERVICE_LABELS : {};
  }

  get members() {
    return this.pods.filter(({ endsAt }) => !endsAt);
  }

  get awaitsReplacement() {
    const ready = this.members.filter(({ isReady }) => isReady).length;
    return this.#evictedAt !== undefined && ready < this.wanted;
  }

  evict(pod) {
    this.#evictedAt = Date.now();
    pod.terminate();
  }

  tick(replicas) {
    const now = Date.now();
    for (const pod of this.pods.filter(({ endsAt }) => endsAt <= now)) {
      this.pods.splice(this.pods.indexOf(pod), 1);
      void this.world.cluster.delete(PODS, pod);
    }
    const name = this.members.length < this.wanted && now >= this.quotaFullUntil && this.#freeName();
    if (name) this.pods.push(new SimulatedPod(this, name));
    for (const pod of this.pods) pod.tick(replicas);
    this.#writeStatus();
  }

  /** Only a controller that podtls can read: with any other, a turn that was cut short by this would wait for a person. */
  scale() {
    if (!this.resource) return;
    this.wanted = between(1, 4);
    this.#evictedAt = undefined;
    this.disturbedAt = Date.now();
    for (const pod of this.members.slice(this.wanted)) pod.terminate();
  }

  deletePod(pod) {
    this.disturbedAt = Date.now();
    pod.terminate();
  }

  #freeName() {
    if (this.owner?.kind !== 'StatefulSet') return `${this.name}-${randomHex()}`;
    const names = [0, 1, 2, 3].map((ordinal) => `${this.name}-${ordinal}`);
    return this.pods.length < this.wanted && names.find((name) => !this.pods.some((pod) => pod.name === name));
  }

  #writeStatus() {
    const { namespace, name, wanted } = this;
    const ready = this.members.filter(({ isReady }) => isReady).length;
    if (this.members.some(({ isReady, createdAt }) => isReady && createdAt >= this.#evictedAt))
      this.#evictedAt = undefined;
    if (!this.resource || this.#status === `${ready}/${wanted}`) return;
    this.#status = `${ready}/${wanted}`;
    this.world.cluster.put(this.resource, {
      metadata: { namespace, name, uid: this.owner.uid },
      spec: { replicas: wanted },
      status: { readyReplicas: ready || undefined },
    });
  }
}
