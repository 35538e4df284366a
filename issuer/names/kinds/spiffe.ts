import type { NameContext, NameResolver, Resolved } from '../name.ts';

export const spiffe: NameResolver = { resolve: spiffeName, reads: [] };

function spiffeName({ pod, domains }: NameContext): Resolved {
  const value = `spiffe://${domains.spiffe}/ns/${pod.namespace}/sa/${pod.serviceAccount}`;
  return [{ type: 'uri', value, origin: "the pod's service account", ephemeral: true }];
}
