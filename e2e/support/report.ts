import type { Manifest } from './api.ts';
import type { Cluster } from './cluster.ts';

export const PODTLS_NAMESPACE = 'podtls';

const SHOWN = { pods: 8, events: 30, logLines: 25 };

export function describePodtls(cluster: Cluster): Promise<string> {
  return describeNamespace(cluster, PODTLS_NAMESPACE);
}

/** What one would look at after a failure: pods, Events, and the end of each container's log. */
export async function describeNamespace(cluster: Cluster, name: string): Promise<string> {
  const api = cluster.in(name);
  const table = await cluster.kubectl('get', 'pods', '-n', name, '-o', 'wide');
  const events = (await api.list('Event'))
    .filter(({ type, reason }) => type !== 'Normal' || !/^(Scheduled|Pulled|Created|Started)$/.test(reason))
    .map(describeEvent);
  const lines = [`=== namespace ${name}`, ...table.split('\n', 30), ...events.sort().slice(-SHOWN.events)];

  for (const { metadata, spec } of await api.list('Pod', { limit: SHOWN.pods })) {
    for (const container of [...(spec.initContainers ?? []), ...spec.containers]) {
      const query = { container: container.name, tailLines: SHOWN.logLines };
      const log = await api.get('Pod', `${metadata.name}/log`, query).catch(() => '');
      if (log) lines.push(`--- log of ${metadata.name}, container ${container.name}`, log.trimEnd());
    }
  }
  return lines.join('\n');
}

function describeEvent({ lastTimestamp, eventTime, type, reason, involvedObject, message }: Manifest): string {
  return `${lastTimestamp ?? eventTime} ${type} ${reason} ${involvedObject.kind}/${involvedObject.name}: ${message}`;
}
