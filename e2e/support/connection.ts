import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { Api, type Connection, groupPath, type Resource } from './api.ts';
import { eventually } from './eventually.ts';
import { Network } from './network.ts';

/** Reaches a running cluster's API server as its administrator. */
export function connectionTo(clusterDir: string): Connection {
  const { clusters, users } = parse(readFileSync(join(clusterDir, 'admin.conf'), 'utf8'));
  const decode = (data: string) => Buffer.from(data, 'base64').toString();
  const known = new Map<string, Promise<Resource>>();
  const connection: Connection = {
    network: new Network(clusterDir),
    server: clusters[0].cluster.server,
    credentials: {
      ca: decode(clusters[0].cluster['certificate-authority-data']),
      cert: decode(users[0].user['client-certificate-data']),
      key: decode(users[0].user['client-key-data']),
    },
    discover(kind, apiVersion) {
      const key = `${apiVersion}/${kind}`;
      // A new CRD takes a moment to be served.
      const resource =
        known.get(key) ?? eventually(() => find(new Api(connection), kind, apiVersion), { timeout: 15_000 });
      known.set(key, resource);
      resource.catch(() => known.delete(key));
      return resource;
    },
  };
  return connection;
}

async function find(api: Api, kind: string, wanted?: string): Promise<Resource> {
  for (const apiVersion of wanted ? [wanted] : await preferredVersions(api)) {
    const { resources } = await api.call('GET', groupPath(apiVersion));
    const resource = resources.find((each: any) => each.kind === kind && !each.name.includes('/'));
    if (resource) return { apiVersion, plural: resource.name, namespaced: resource.namespaced };
  }
  throw new Error(`the API server has no kind "${kind}"; write it as a manifest does, such as "ConfigMap"`);
}

async function preferredVersions(api: Api): Promise<string[]> {
  const { groups } = await api.call('GET', '/apis');
  return ['v1', ...groups.map((group: any) => group.preferredVersion.groupVersion)];
}
