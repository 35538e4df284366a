import type { OutgoingHttpHeaders } from 'node:http';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Clock } from '../shared/process/clock.ts';
import { apiServerCluster } from './api-server.ts';
import type { Cluster } from './cluster.ts';
import { createTransport } from './transport.ts';

/** The cluster that this process runs in, or else that of its kubeconfig. */
export function connectToCluster(clock: Clock): Cluster {
  const config = new KubeConfig();
  config.loadFromDefault();
  return apiServerCluster(createTransport(config), clock, () => bearerTokenOf(config));
}

async function bearerTokenOf(config: KubeConfig): Promise<string | undefined> {
  const headers: OutgoingHttpHeaders = {};
  await config.applyToHTTPSOptions({ headers });
  return /^Bearer (\S+)/.exec(String(headers.Authorization))?.[1];
}
