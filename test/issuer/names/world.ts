/** Resolves names over plain manifests, through the same trimming and index as the issuer's caches. */
import { trimNode, trimPod, trimService } from '../../../issuer/cache/objects.ts';
import { SelectorIndex } from '../../../issuer/cache/selector-index.ts';
import { resolveNames } from '../../../issuer/names/resolve.ts';
import { PERMISSIONS, parsePolicy } from '../../../issuer/policy/policy.ts';
import { parseNameEntries } from '../../../shared/annotations/name-entry.ts';

export const NODE = {
  metadata: { name: 'node-1' },
  status: { addresses: [{ address: '172.16.0.1' }, { address: 'Node-1.Corp.Example.' }] },
};
export const NODE_NAMES = ['node-1', '172.16.0.1', 'node-1.corp.example'];

export function podWith({ name = 'web-0', spec = {}, ips = ['10.0.0.7'] } = {}) {
  return {
    metadata: { namespace: 'shop', name, uid: 'u1', labels: { app: 'web' } },
    spec: { nodeName: 'node-1', ...spec },
    status: { podIPs: ips.map((ip) => ({ ip })) },
  };
}

export function serviceWith(name, spec = {}, ...ingress) {
  return {
    metadata: { namespace: 'shop', name },
    spec: { selector: { app: 'web' }, ...spec },
    status: { loadBalancer: { ingress } },
  };
}

export function contextOf(world) {
  const { pod = podWith(), services = [], node = NODE, listeners, allow } = world;
  const trimmed = services.map(trimService);
  const index = new SelectorIndex();
  for (const service of trimmed) index.add(service);
  return {
    pod: trimPod(pod),
    policy: parsePolicy('test', { namespaceSelector: {}, source: {}, allow: { names: [...PERMISSIONS], ...allow } }),
    domains: { cluster: world.domain ?? 'cluster.local', spiffe: 'trust.example' },
    facts: {
      selectingServices: (selected) => index.selecting(selected),
      service: (namespace, name) => trimmed.find((each) => each.namespace === namespace && each.name === name),
      node: (name) => (node?.metadata.name === name ? trimNode(node) : undefined),
      listeners: () => listeners,
    },
  };
}

/** Gives the names and the messages about those left out, or throws the Refusal. */
export function resolve(entries, world = {}) {
  const { names, leftOut } = resolveNames(parseNameEntries(entries), contextOf(world), world.renewal ?? false);
  return { names: names.map(({ value }) => value), leftOut: leftOut.map(({ message }) => message) };
}
