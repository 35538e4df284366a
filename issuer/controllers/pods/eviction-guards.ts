/** What must hold before a pod is evicted: a better one can take its place, and its workload can spare it meanwhile. */

import type { V1Deployment, V1Pod } from '@kubernetes/client-node';
import type { Cluster } from '../../../kube/cluster.ts';
import { Informer } from '../../../kube/informer.ts';
import { DEPLOYMENTS, POD_CONTROLLERS, PODS } from '../../../kube/resources.ts';
import { WEBHOOK_SERVICE } from '../../../shared/contract/names.ts';
import type { Pod } from '../../cache/objects.ts';
import type { OwnObjects } from '../../cache/own-objects.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { DueEviction } from '../../verdict/due.ts';
import type { Members } from '../../verdict/members.ts';
import { type Counts, type Turn, type Wait, whyWait } from '../../verdict/turns.ts';

export interface GuardContext extends Runtime {
  own: OwnObjects;
  /** Why a new pod like this one would get no credentials, if it would not. */
  whyNotServed(pod: V1Pod): string | undefined;
}

/** What the API server has just said about a pod and its controller. */
export interface LiveState {
  pod: V1Pod;
  counts: Counts;
}

const NO_WEBHOOK = 'the podtls webhook is not ready, so no replacement would be admitted: see "podtls status"';

export class EvictionGuards {
  /** Whether the webhook has a ready pod. */
  readonly webhook: Informer<V1Deployment, boolean>;
  readonly #context: GuardContext;

  constructor(context: GuardContext) {
    this.#context = context;
    this.webhook = new Informer(context, {
      resource: DEPLOYMENTS,
      scope: { namespace: context.settings.namespace, name: WEBHOOK_SERVICE },
      trim: ({ spec, status }) => spec?.replicas !== 0 && Boolean(status?.readyReplicas),
      changed() {},
    });
  }

  /** Undefined if nothing speaks against the eviction. Without `live`, that is only as far as the caches know. */
  whyWait({ pod, groups }: DueEviction, members: Members, turns: Turn[], live?: LiveState): Wait | undefined {
    const cause = this.#whyNoReplacement(pod, live);
    return cause ? { cause, since: 0 } : whyWait(pod, groups, members, live?.counts ?? {}, turns);
  }

  /** Undefined if the pod has changed since the verdict on it was made. */
  async readLive(pod: Pod): Promise<LiveState | undefined> {
    const { cluster } = this.#context;
    const [live, counts] = await Promise.all([cluster.get(PODS, pod), readCounts(cluster, pod)]);
    return live?.metadata?.resourceVersion === pod.version ? { pod: live, counts } : undefined;
  }

  #whyNoReplacement({ record }: Pod, live: LiveState | undefined): string | undefined {
    if (!this.#isWebhookReady()) return NO_WEBHOOK;
    const refusal = record?.credentials.find((each) => each.refusal)?.refusal;
    if (refusal) return `a replacement would get no credentials (${refusal.code})`;
    const problem = live && this.#context.whyNotServed(live.pod);
    return problem && `a replacement would get no credentials: ${problem}`;
  }

  #isWebhookReady(): boolean {
    const { own, settings } = this.#context;
    const [registration] = own.webhookConfigurations.get(settings.webhookConfiguration)?.webhooks ?? [];
    const hasPod = !this.webhook.isStale && this.webhook.get(WEBHOOK_SERVICE, settings.namespace);
    return Boolean(hasPod && registration?.clientConfig.caBundle);
  }
}

/** A controller that is gone wants no pod. */
export async function readCounts(
  cluster: Cluster,
  { namespace, owner }: Pick<Pod, 'namespace' | 'owner'>,
): Promise<Counts> {
  const resource = POD_CONTROLLERS.find(({ kind }) => kind === owner?.kind);
  if (!resource || !owner) return {};
  const { metadata, spec, status } = (await cluster.get(resource, { namespace, name: owner.name })) ?? {};
  if (metadata?.uid !== owner.uid || metadata.deletionTimestamp) return { wanted: 0 };
  return {
    wanted: spec?.replicas ?? status?.desiredNumberScheduled,
    ready: status?.readyReplicas ?? status?.numberReady,
  };
}
