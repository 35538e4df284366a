/** Pods that the API server knows and no kubelet runs, with real tokens, and as many Services. */
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import jsonPatch from 'fast-json-patch';
import type { Api, Manifest } from '../../e2e/support/api.ts';
import { pod, service } from '../../e2e/support/manifests.ts';
import { SIDECAR_NAME, TOKEN_AUDIENCE } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { inject } from '../../webhook/inject/inject.ts';
import type { InjectionSettings } from '../../webhook/settings.ts';
import { progress } from '../result.ts';
import { inParallel } from '../sampling.ts';

/** One namespace for all, which is the hardest case for finding a pod's Services. */
export const FLEET_NAMESPACE = 'fleet';
/** Each `team` label is shared by this many pods. */
export const TEAM_SIZE = 10;
const PODS_PER_NODE = 100;

export interface Member {
  name: string;
  team: string;
  ip: string;
  token: string;
  /** The class to ask, if not the default. */
  className?: string;
  hasStarted?: boolean;
}

export class Fleet {
  private readonly api: Api;
  private readonly record: string;
  private members: Member[];

  constructor(
    api: Api,
    dir: string,
    private readonly injection: InjectionSettings,
  ) {
    this.api = api.in(FLEET_NAMESPACE);
    this.record = join(dir, 'fleet.json');
    this.members = existsSync(this.record) ? JSON.parse(readFileSync(this.record, 'utf8')) : [];
  }

  /** The first `count` pods. The cluster may hold more. */
  async take(count: number): Promise<Member[]> {
    if (count > this.members.length) await this.resize(count);
    return this.members.slice(0, count);
  }

  /** Leaves exactly `count` pods in the cluster. */
  async resize(count: number): Promise<Member[]> {
    if (count !== this.members.length) progress(`going from ${this.members.length} to ${count} pods and Services`);
    await inParallel(this.members.splice(count), 16, async ({ name }) => {
      await this.api.delete('Pod', name, { gracePeriodSeconds: 0 });
      await this.api.delete('Service', name);
    });
    const missing = [...Array(count).keys()].slice(this.members.length);
    for (const index of missing.filter((each) => each % PODS_PER_NODE === 0)) {
      await this.api.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: nodeOf(index) } });
    }
    await inParallel(missing, 16, (index) => this.add(index));
    writeFileSync(this.record, JSON.stringify(this.members), { mode: 0o600 });
    return [...this.members];
  }

  /** Says what the kubelet would once the pod has its files: that its app runs, and is Ready. */
  async start(member: Member): Promise<void> {
    if (member.hasStarted) return;
    member.hasStarted = true;
    const now = timestamp(Date.now());
    const status = {
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: now }],
      ...runningContainers(now),
    };
    const path = `/api/v1/namespaces/${FLEET_NAMESPACE}/pods/${member.name}/status`;
    await this.api.call('PATCH', path, { status }, 'application/strategic-merge-patch+json');
  }

  /** A Service that kube-proxy leaves alone. */
  addService(name: string, selector: object): Promise<Manifest> {
    const labels = { 'service.kubernetes.io/service-proxy-name': 'none' };
    return this.api.create({
      ...service(name, 443, { selector, ipFamilyPolicy: 'SingleStack' }),
      metadata: { name, labels },
    });
  }

  private async add(index: number): Promise<void> {
    const name = `app-${index}`;
    const team = `team-${Math.floor(index / TEAM_SIZE)}`;
    const ip = `198.18.${64 + (index >> 8)}.${index & 255}`;
    const plain = pod({ name, image: 'app', labels: { team }, spec: { nodeName: nodeOf(index) } });
    const injected = jsonPatch.applyPatch(plain, inject(plain, FLEET_NAMESPACE, this.injection)).newDocument;
    // No webhook runs in this cluster, and only a pod with the annotation would be sent to it.
    const metadata = { name, labels: injected.metadata.labels, ownerReferences: [controllerOf(team)] };
    const { uid } = (await this.api.create({ ...injected, metadata })).metadata;
    await this.api.patch('Pod', `${name}/status`, { status: { phase: 'Running', podIP: ip, podIPs: [{ ip }] } });
    await this.addService(name, { app: name });
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid };
    const { status } = await this.api.call(
      'POST',
      `/api/v1/namespaces/${FLEET_NAMESPACE}/serviceaccounts/default/token`,
      {
        spec: { audiences: [TOKEN_AUDIENCE], boundObjectRef, expirationSeconds: 86_400 },
      },
    );
    this.members[index] = { name, team, ip, token: status.token };
  }
}

/** A pod with no controller would be unhealthy once it is known to read its key only once. */
function controllerOf(team: string): Manifest {
  return { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: team, uid: team, controller: true };
}

function nodeOf(index: number): string {
  return `simulated-${Math.floor(index / PODS_PER_NODE)}`;
}

/** The part of a pod's status that says that its sidecar and its app run. */
export function runningContainers(startedAt: string): object {
  const running = {
    image: 'app',
    imageID: '',
    ready: true,
    started: true,
    restartCount: 0,
    state: { running: { startedAt } },
  };
  return {
    initContainerStatuses: [{ name: SIDECAR_NAME, ...running }],
    containerStatuses: [{ name: 'app', ...running }],
  };
}
