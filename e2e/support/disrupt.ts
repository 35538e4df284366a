/** Faults to inflict on a dedicated cluster. Each acts inside that cluster's own PID and network namespaces. */
import { ISSUER_PORT } from '../../shared/contract/names.ts';
import type { Manifest } from './api.ts';
import type { Cluster } from './cluster.ts';
import { PODTLS_NAMESPACE } from './report.ts';

type Component = 'issuer' | 'webhook';

export function podsOf(cluster: Cluster, component: Component): Promise<Manifest[]> {
  return cluster.in(PODTLS_NAMESPACE).list('Pod', { labelSelector: `app.kubernetes.io/component=${component}` });
}

/** Through the container runtime. */
export async function killContainer(cluster: Cluster, { status }: Manifest, signal = 'SIGKILL'): Promise<void> {
  const id = status.containerStatuses[0].containerID.replace('containerd://', '');
  await cluster.exec(['ctr', '-n', 'k8s.io', 'tasks', 'kill', '--signal', signal, id]);
}

export async function scale(cluster: Cluster, component: Component, replicas: number): Promise<void> {
  await cluster.in(PODTLS_NAMESPACE).patch('Deployment', `podtls-${component}`, { spec: { replicas } });
}

/** Drops every packet between pods and the issuer's port, silently. Gives the function that ends it. */
export async function cutIssuerOff(cluster: Cluster): Promise<() => Promise<unknown>> {
  const input = `table inet podtls_fault {
    chain cut {
      type filter hook forward priority -10
      tcp dport ${ISSUER_PORT} drop
      tcp sport ${ISSUER_PORT} drop
    }
  }\n`;
  await cluster.exec(['nft', '-f', '-'], { input });
  return () => cluster.exec(['nft', 'delete', 'table', 'inet', 'podtls_fault']);
}
