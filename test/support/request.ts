import { parsePolicy } from '../../issuer/policy/policy.ts';
import { parseNameEntries } from '../../shared/annotations/name-entry.ts';

const SERVICES = [
  {
    namespace: 'shop',
    name: 'web',
    type: 'LoadBalancer',
    clusterIPs: ['10.96.0.5'],
    ingress: ['lb.example.com', '192.0.2.7'],
  },
];
const LISTENERS = {
  public: { scope: 'Cluster', ingressAddresses: [{ address: 'listener.example.com' }] },
  local: { scope: 'Node' },
};
const ALLOW = {
  names: ['pod', 'services', 'spiffe', 'node', 'external', 'listener-volume', 'dns', 'ip'],
  dnsPatterns: ['*.example.com', 'admin'],
  ipRanges: ['192.0.2.0/24', '10.0.0.0/8'],
  shortNames: true,
};

/** What a source is asked by the pod shop/web-0, which the Service `web` selects, under a class that allows much. */
export function requestFor(names: string, { allow = {}, pod = {}, request = {}, facts = {} } = {}) {
  return {
    entries: parseNameEntries(names),
    policy: parsePolicy('bought', { namespaceSelector: {}, allow: { ...ALLOW, ...allow }, source: {} }),
    pod: { namespace: 'shop', name: 'web-0', uid: 'u', nodeName: 'node-1', ips: ['10.0.0.7'], labels: '', ...pod },
    domains: { cluster: 'cluster.local', spiffe: 'cluster.local' },
    facts: {
      selectingServices: () => SERVICES,
      service: (_namespace, name) => SERVICES.find((each) => each.name === name),
      node: () => ({ addresses: ['node-1.example.com', '192.0.2.1'] }),
      listeners: () => LISTENERS,
      ...facts,
    },
    wanted: request,
    problems: [],
  };
}
