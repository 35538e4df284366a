import { Refusal } from '../../../shared/contract/refusal.ts';
import type { Service } from '../../cache/objects.ts';
import type { NameContext, NameResolver, Resolved } from '../name.ts';
import { byPattern, lacksPermission } from '../permissions.ts';
import { nodeNames } from './node.ts';
import { withService } from './service.ts';

export const external: NameResolver = { resolve: externalNames, reads: ['services', 'node'], openEnded: true };

function externalNames(context: NameContext, name: string): Resolved {
  if (!name) return context.facts.selectingServices(context.pod).flatMap((service) => addressesOf(service, context));
  return withService(context, name, (service) => {
    const found = addressesOf(service, context);
    if (found.length > 0) return found;
    const why =
      service.type === 'LoadBalancer'
        ? 'has no address in status.loadBalancer.ingress yet: check its load balancer controller'
        : `has the type ${service.type}, which has no outside address: make it a LoadBalancer or NodePort`;
    return [new Refusal('WaitingForAddress', `the Service ${service.namespace}/${name} ${why}`)];
  });
}

function addressesOf({ name, type, ingress }: Service, context: NameContext): Resolved {
  if (type !== 'NodePort')
    return ingress.map((address) => byPattern(address, `the load balancer of Service ${name}`, context));
  const refusal = lacksPermission(
    context.policy,
    'node',
    `the node's addresses, which the NodePort Service ${name} is reached by`,
  );
  return refusal ? [refusal] : nodeNames(context);
}
