/** The webhook's informers. A review reads them in memory, and never waits for the API server. */
import type { V1LimitRange, V1ResourceQuota } from '@kubernetes/client-node';
import { Gauge, type Registry } from 'prom-client';
import type { KubeObject, Resource } from '../kube/cluster.ts';
import { type AnyInformer, Informer, type InformerContext } from '../kube/informer.ts';
import { SERVICES, WEBHOOK_CONFIGURATIONS } from '../kube/resources.ts';
import { fromBase64 } from '../kube/secrets.ts';
import { ISSUER_SERVICE } from '../shared/contract/names.ts';
import type { ClusterFacts } from './settings.ts';

export const LIMIT_RANGES: Resource<V1LimitRange> = { apiVersion: 'v1', kind: 'LimitRange', plural: 'limitranges' };
export const QUOTAS: Resource<V1ResourceQuota> = { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' };

const WEBHOOK_CONFIGURATION = 'podtls';
/** A cache of LimitRanges or quotas that is older than this is ignored. The API server still applies the current ones. */
const MAX_AGE_SECONDS = 60;

export interface WebhookCache {
  informers: AnyInformer[];
  factsFor(namespace: string): ClusterFacts;
}

export function startCache(context: InformerContext, ownNamespace: string): WebhookCache {
  // The issuer publishes its roots in the caBundle, since they sign the webhook's certificate too.
  const roots = new Informer(context, {
    resource: WEBHOOK_CONFIGURATIONS,
    scope: { name: WEBHOOK_CONFIGURATION },
    trim: ({ webhooks }) => fromBase64(webhooks?.[0]?.clientConfig.caBundle),
    changed() {},
  }).start();
  const address = new Informer(context, {
    resource: SERVICES,
    scope: { namespace: ownNamespace, name: ISSUER_SERVICE },
    trim: ({ spec }) => spec?.clusterIP,
    changed() {},
  }).start();
  const limitRanges = byNamespace(context, LIMIT_RANGES, ({ spec }) => ({ spec }));
  const quotas = byNamespace(context, QUOTAS, ({ spec, status }) => ({ spec, status }));

  return {
    informers: [roots, address, limitRanges.informer, quotas.informer],
    factsFor: (namespace) => ({
      issuerRoots: roots.get(WEBHOOK_CONFIGURATION) || undefined,
      issuerAddress: address.get(ISSUER_SERVICE, ownNamespace),
      limitRanges: limitRanges.of(namespace),
      quotas: quotas.of(namespace),
    }),
  };
}

export function collectCacheMetrics({ informers }: WebhookCache, registry: Registry): void {
  new Gauge({
    name: 'podtls_watch_age_seconds',
    help: 'Time since the API server last showed a watch cache to be current.',
    labelNames: ['resource'],
    registers: [registry],
    collect() {
      for (const { plural, ageSeconds } of informers) this.set({ resource: plural }, ageSeconds);
    },
  });
}

function byNamespace<T extends KubeObject>(context: InformerContext, resource: Resource<T>, keep: (object: T) => T) {
  const index = new Map<string, Map<string, T>>();
  const informer = new Informer<T, T>(context, {
    resource,
    trim: (object) => ({ ...keep(object), metadata: { name: object.metadata?.name } }),
    changed(key, now) {
      const [namespace = ''] = key.split('/');
      const objects = index.get(namespace) ?? new Map<string, T>();
      if (now) objects.set(key, now);
      else objects.delete(key);
      if (objects.size > 0) index.set(namespace, objects);
      else index.delete(namespace);
    },
  }).start();
  return {
    informer,
    of: (namespace: string): T[] =>
      informer.ageSeconds > MAX_AGE_SECONDS ? [] : [...(index.get(namespace)?.values() ?? [])],
  };
}
