import { Refusal } from '../../../shared/contract/refusal.ts';
import type { NameResolver } from '../name.ts';
import { type NameContext, type Resolved, toName } from '../name.ts';

export const node: NameResolver = { resolve: nodeNames, reads: ['node'] };

export function nodeNames({ pod: { nodeName = '' }, facts }: NameContext): Resolved {
  const node = facts.node(nodeName);
  if (!node) return [new Refusal('WaitingForNode', `the pod's node ${nodeName} is not registered with the API server`)];
  return node.addresses.flatMap((address) => toName(address, `node ${nodeName}`) ?? []);
}
