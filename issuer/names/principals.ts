/** Which principals a pod gets. Their keys outlive the pod, so they use only names that cannot pass to another namespace. */

import { LIMITS } from '../../shared/contract/names.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { nodeNames } from './kinds/node.ts';
import type { IssuanceRequest } from './request.ts';
import { namesFor } from './resolve.ts';

export function principalsFor(request: IssuanceRequest, names: string[], realm: string): string[] {
  const services = allowedServices(request);
  if (services.some((service) => service.toLowerCase() === 'host')) refuseNodeNames(names, request);
  const principals = services.flatMap((service) => names.map((name) => `${service}/${name}@${realm}`)).sort();
  if (principals.length === 0) {
    throw new Refusal(
      'WaitingForService',
      'none of the names can be a Kerberos principal: give the pod a Service, or a hostname and subdomain',
    );
  }
  if (principals.length > LIMITS.namesPerCertificate) {
    throw new Refusal(
      'TooManyNames',
      `the keytab would hold more than ${LIMITS.namesPerCertificate} principals: ask for fewer services or names`,
    );
  }
  return principals;
}

export function allowedServices({ wanted, policy }: IssuanceRequest): string[] {
  const services = wanted.kerberosServices ?? ['HTTP'];
  const refused = services.find((service) => !policy.allow.kerberosServices.includes(service));
  if (!refused) return services;
  throw new Refusal(
    'NameNotAllowed',
    `class ${policy.name} does not allow the Kerberos service ${refused}: add it to its spec.allow.kerberosServices`,
  );
}

export function principalNames(request: IssuanceRequest): string[] {
  const { pod, facts } = request;
  const never = [
    // Most realms give */admin every right, so that name is left out even if a node has it.
    'admin',
    // A literal or a listener can name these too. A hostNetwork pod's IPs are its node's, and last.
    ...(pod.hostNetwork ? [] : pod.ips),
    ...facts.selectingServices(pod).flatMap(({ clusterIPs }) => clusterIPs),
  ];
  return namesFor(request).flatMap(({ ephemeral, value }) => (ephemeral || never.includes(value) ? [] : value));
}

/** host/NODE is the key that the machine checks logins with. A class may need `host` and `node`, but never that. */
function refuseNodeNames(names: string[], request: IssuanceRequest): void {
  for (const name of nodeNames(request)) {
    if (name instanceof Refusal) throw name;
    if (!names.includes(name.value)) continue;
    throw new Refusal(
      'NameNotAllowed',
      `host/${name.value} is the node's own principal, which no pod gets: ask for the service host in a further credential, without the node's names`,
    );
  }
}
