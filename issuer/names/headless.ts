/** The names that cluster DNS gives each pod behind a headless Service. SRV answers hold them. */
import { isIPv6 } from 'node:net';
import { dnsLabelOf } from '../../shared/values/ip.ts';
import type { Pod, Service } from '../cache/objects.ts';
import { entryValue, type Name, type NameContext } from './name.ts';
import type { IssuanceRequest } from './request.ts';

/** `service` must select the pod. */
export function endpointNames(service: Service, { pod, domains }: NameContext): Name[] {
  if (!service.headless) return [];
  const origin = `the pod's record in the headless Service ${service.name}`;
  // None is a Kerberos principal: a dashed name passes to the next pod with that IP, and `pod` gives the lasting one.
  return endpointLabels(service, pod)
    .map((label) => `${label}.${service.name}.${service.namespace}.svc`)
    .flatMap((name) => [name, `${name}.${domains.cluster}`])
    .map((value) => ({ type: 'dns', value, origin, ephemeral: true, expendable: true }));
}

/** Whether some of the requested names are made from the pod's IPs, so that the issuer must wait for those. */
export function needsPodIPs({ entries, pod, facts }: IssuanceRequest): boolean {
  if (entries.some(({ kind }) => kind === 'pod')) return true;
  const asked = entries.filter(({ kind }) => kind === 'services' || kind === 'service');
  return (
    asked.length > 0 &&
    facts
      .selectingServices(pod)
      .filter((service) => service.headless && !hasHostname(service, pod))
      .some(({ name }) => asked.some((entry) => entry.kind === 'services' || entryValue(entry, pod) === name))
  );
}

function endpointLabels(service: Service, pod: Pod): string[] {
  if (hasHostname(service, pod)) return [pod.hostname];
  return pod.ips.filter((ip) => service.ipFamilies?.includes(isIPv6(ip) ? 'IPv6' : 'IPv4') ?? true).map(dnsLabelOf);
}

/** Kubernetes uses a pod's hostname only in the Service that its subdomain names. */
function hasHostname(service: Service, pod: Pod): pod is Pod & { hostname: string } {
  return Boolean(pod.hostname) && pod.subdomain === service.name;
}
