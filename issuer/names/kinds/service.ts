import { Refusal } from '../../../shared/contract/refusal.ts';
import type { Service } from '../../cache/objects.ts';
import { endpointNames } from '../headless.ts';
import type { Name, NameContext, NameResolver, Resolved } from '../name.ts';

export const service: NameResolver = { resolve: serviceNames, reads: ['services'] };

function serviceNames(context: NameContext, name: string): Resolved {
  return withService(context, name, (service) => {
    const isEndpoint =
      service.headless && context.facts.selectingServices(context.pod).some((each) => each.name === name);
    return [...namesOfService(service, context), ...(isEndpoint ? endpointNames(service, context) : [])];
  });
}

export function withService({ pod, facts }: NameContext, name: string, use: (service: Service) => Resolved): Resolved {
  const service = facts.service(pod.namespace, name);
  return service
    ? use(service)
    : [
        new Refusal(
          'WaitingForService',
          `the Service ${pod.namespace}/${name} does not exist: create it, or take it out of the names`,
        ),
      ];
}

export function namesOfService({ namespace, name, clusterIPs }: Service, { policy, domains }: NameContext): Name[] {
  const origin = `Service ${name}`;
  const short = policy.allow.shortNames ? [name, `${name}.${namespace}`] : [];
  return [
    { type: 'dns', value: `${name}.${namespace}.svc`, origin },
    { type: 'dns', value: `${name}.${namespace}.svc.${domains.cluster}`, origin },
    ...short.map((value): Name => ({ type: 'dns', value, origin, ephemeral: true })),
    ...clusterIPs.map((value): Name => ({ type: 'ip', value, origin, ephemeral: true })),
  ];
}
