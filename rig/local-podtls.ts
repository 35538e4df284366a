/** The real issuer and webhook on loopback, over a cluster in memory. The demo and the quick tests run on it. */

import { fail } from 'node:assert';
import type { AddressInfo } from 'node:net';
import { Registry } from 'prom-client';
import { startIssuer } from '../issuer/issuer.ts';
import type { IssuerSettings } from '../issuer/runtime/settings.ts';
import { CLASSES, DEPLOYMENTS, SECRETS, WEBHOOK_CONFIGURATIONS } from '../kube/resources.ts';
import { fromBase64 } from '../kube/secrets.ts';
import type { Presets } from '../shared/annotations/presets.ts';
import { DEFAULT_CLASS, WEBHOOK_SECRET, WEBHOOK_SERVICE } from '../shared/contract/names.ts';
import { type Clock, systemClock } from '../shared/process/clock.ts';
import { startCache, type WebhookCache } from '../webhook/cluster-facts.ts';
import { DEFAULT_INJECTION } from '../webhook/default-settings.ts';
import { createWebhookServer } from '../webhook/server/server.ts';
import { eventually } from './eventually.ts';
import { MemoryCluster } from './memory-cluster.ts';

export interface LocalOptions {
  presets?: Presets;
  /** Pass one to run several issuers on it. */
  cluster?: MemoryCluster;
  settings?: Partial<IssuerSettings>;
  clock?: Clock;
  port?: number;
  /** Receives the issuer's log. */
  log?(line: string): void;
  logLevel?: string;
}

export interface LocalPodtls {
  cluster: MemoryCluster;
  namespace: string;
  issuerPort: number;
  webhookPort: number;
  /** The issuer's and the webhook's metrics. */
  registry: Registry;
  /** What the issuer's readiness probe would find. */
  isReady(): boolean;
  stop(): Promise<void>;
}

export const LOOPBACK = '127.0.0.1';

export const LOCAL_SETTINGS: IssuerSettings = {
  namespace: DEFAULT_INJECTION.namespace,
  clusterDomain: 'cluster.local',
  trustDomain: '',
  webhookConfiguration: 'podtls',
  servingCA: { lifetime: '365d', leafLifetime: '7d' },
  maxPolls: 1000,
  perPod: { burst: 60, perSecond: 5 },
  tokenVerification: 'auto',
  eviction: true,
  hosts: true,
  certManager: false,
  csrSigners: [],
  secretNamespaces: [],
};

/** A cluster that holds what the chart installs. */
export function installedCluster(): MemoryCluster {
  const cluster = new MemoryCluster();
  const webhook = { name: 'inject.podtls.io', admissionReviewVersions: ['v1'], sideEffects: 'None', clientConfig: {} };
  cluster.put(WEBHOOK_CONFIGURATIONS, { metadata: { name: LOCAL_SETTINGS.webhookConfiguration }, webhooks: [webhook] });
  cluster.put(DEPLOYMENTS, {
    metadata: { namespace: LOCAL_SETTINGS.namespace, name: WEBHOOK_SERVICE },
    status: { readyReplicas: 1 },
  });
  cluster.put(CLASSES, {
    metadata: { name: DEFAULT_CLASS },
    spec: { namespaceSelector: {}, source: { managedCA: {} } },
  });
  return cluster;
}

export async function startLocalPodtls(options: LocalOptions = {}): Promise<LocalPodtls> {
  const { cluster = installedCluster(), clock = systemClock, port = 0, log = () => {} } = options;
  const settings = { ...LOCAL_SETTINGS, ...options.settings };
  const { namespace } = settings;
  const stopping = new AbortController();
  const { signal } = stopping;
  const registry = new Registry();
  const listen = { port, host: LOOPBACK };
  const issuer = await startIssuer({
    cluster,
    settings,
    // In a cluster with no clock of its own, time has really passed when this one jumps.
    clock: cluster.clock ? clock : withoutJumps(clock),
    signal,
    registry,
    listen,
    logLevel: options.logLevel ?? 'info',
    logStream: { write: log },
  });

  const { data } = await eventually(
    async () =>
      (await cluster.get(SECRETS, { namespace, name: WEBHOOK_SECRET })) ??
      fail("the webhook's serving Secret is missing"),
  );
  const tls = { cert: fromBase64(data?.['tls.crt']), key: fromBase64(data?.['tls.key']) };
  const injection = { ...DEFAULT_INJECTION, namespace, eviction: settings.eviction, presets: options.presets ?? {} };
  const factsFor = (name: string) => cache.factsFor(name);
  const webhook = createWebhookServer({
    settings: injection,
    factsFor,
    tls,
    registry,
    logLevel: 'silent',
    draining: signal,
  });
  const cache: WebhookCache = startCache({ cluster, clock, log: webhook.log, signal }, namespace);
  await webhook.listen({ port: 0, host: LOOPBACK });

  return {
    cluster,
    namespace,
    registry,
    issuerPort: issuer.port,
    isReady: issuer.isReady,
    webhookPort: (webhook.server.address() as AddressInfo).port,
    async stop() {
      stopping.abort();
      await Promise.all([issuer.close(), webhook.close()]);
    },
  };
}

function withoutJumps(clock: Clock): Clock {
  return { now: () => clock.now(), elapsed: () => clock.now(), sleep: (ms, signal) => clock.sleep(ms, signal) };
}
