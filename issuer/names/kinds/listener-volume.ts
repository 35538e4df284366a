import type { Listener } from '../../../kube/resources.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { own } from '../../cache/objects.ts';
import type { NameResolver } from '../name.ts';
import { type Name, type NameContext, type Resolved, toName } from '../name.ts';
import { byPattern, lacksPermission } from '../permissions.ts';
import { nodeNames } from './node.ts';

export const listenerVolume: NameResolver = { resolve: listenerNames, reads: ['listeners', 'node', 'services'] };

function listenerNames(context: NameContext, volume: string): Resolved {
  const listener = findListener(context, volume);
  if (listener instanceof Refusal) return [listener];
  const origin = `listener volume ${volume}`;
  const addresses = listener.ingressAddresses ?? [];
  const onNode = listener.scope === 'Node';
  if (addresses.length === 0) {
    return onNode
      ? nodeNames(context)
      : [new Refusal('WaitingForListener', `the ${origin} has no address yet: check its Listener`)];
  }
  const ofNode = onNode ? nodeNames(context).flatMap((name) => (name instanceof Refusal ? [] : name.value)) : [];
  // The operator's Service selects the pod, and a listener can be set to give its cluster IP.
  const clusterIPs = context.facts.selectingServices(context.pod).flatMap((service) => service.clusterIPs);
  const inside = [...ofNode, ...clusterIPs];
  return addresses.map(({ address }) => {
    const name = toName(address, origin);
    return name && (inside.includes(name.value) || isOwnServiceName(name, context))
      ? name
      : byPattern(address, origin, context);
  });
}

export function findListener({ pod, policy, facts }: NameContext, volume: string): Listener | Refusal {
  const listener = own(facts.listeners(pod), volume);
  if (!listener) {
    return new Refusal(
      'WaitingForListener',
      `no PodListeners object pod-${pod.uid} lists the volume ${volume}: check that the Stackable listener-operator is installed and that the pod mounts that volume`,
    );
  }
  const refusal =
    listener.scope === 'Node' && lacksPermission(policy, 'node', `the listener volume ${volume}, whose scope is Node`);
  return refusal || listener;
}

function isOwnServiceName({ value }: Name, { pod, domains }: NameContext): boolean {
  const suffix = `.${pod.namespace}.svc`;
  return value.endsWith(suffix) || value.endsWith(`${suffix}.${domains.cluster}`);
}
