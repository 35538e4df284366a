/** The write that brings one namespace's trust ConfigMap in line with its plan. */

import type { Cluster, Ref } from '../../../kube/cluster.ts';
import { CONFIG_MAPS } from '../../../kube/resources.ts';
import { MANAGED_BY_US } from '../../../kube/secrets.ts';
import { SHARED_TRUST_LABEL, TRUST_CONFIG_MAP, trustKeyOf } from '../../../shared/contract/names.ts';
import type { Namespace } from '../../cache/objects.ts';
import type { TrustConfigMap } from '../../cache/trust-config-map.ts';
import { sharesTrustWith } from '../../policy/access.ts';
import { isOptedIn } from '../../policy/opt-in.ts';
import { asOptedIn, planTrust, staleEntries, surplusKeys, type TrustFacts, type TrustPlan } from './plan.ts';
import type { PlannedConfigMap } from './publication.ts';
import type { Write } from './write-queue.ts';

/** Undefined if podtls keeps no ConfigMap in the namespace. */
export function planConfigMap(
  cluster: Cluster,
  actual: Namespace,
  present: TrustConfigMap | undefined,
  facts: TrustFacts,
): (PlannedConfigMap & { write: Write }) | undefined {
  const isSelected = facts.classes.some(({ policy }) => policy && sharesTrustWith(policy, actual));
  const isShared = present?.isShared || isSelected;
  // After an opt-out, pods may still mount the ConfigMap. Deleting it would leave their files as they are, a distrusted
  // root included, and keep new pods from starting. So it stays current until someone deletes it.
  const namespace = present?.isOurs && !isShared ? asOptedIn(actual) : actual;
  if (namespace.terminating || !(isShared || isOptedIn(namespace, facts.ownNamespace))) return undefined;

  const ref = { namespace: namespace.name, name: TRUST_CONFIG_MAP };
  const plan = planTrust(namespace, present, facts);
  const [stale, surplus] = [staleEntries(plan, present), surplusKeys(plan, present)];
  const isMarked = !isShared || present?.isShared;
  const write: Write = {
    version: `${plan.version} ${isSelected}`,
    isNew: !present,
    // A key that is still there after our server-side apply belongs to another field manager.
    isInPlace: (isWritten) =>
      stale.length === 0 && (isWritten || Boolean(isMarked && plan.entries.length > 0 && surplus.length === 0)),
    send: () =>
      plan.entries.length > 0 ? apply(cluster, ref, plan, present, isShared) : cluster.delete(CONFIG_MAPS, ref),
  };
  const withdrawn = facts.classes.filter(({ name }) => surplus.includes(trustKeyOf(name))).map(({ name }) => name);
  return { plan, stale, withdrawn, write };
}

async function apply(
  cluster: Cluster,
  ref: Ref,
  { entries, dependsOnPresent }: TrustPlan,
  present: TrustConfigMap | undefined,
  isShared: boolean,
): Promise<void> {
  const labels = { ...MANAGED_BY_US, ...(isShared && { [SHARED_TRUST_LABEL]: 'true' }) };
  // Server-side apply removes the keys that it is not given, and the cache holds no text.
  const keepsSome = entries.some(({ key, content }) => !content && present?.keys.has(key));
  const kept = keepsSome ? (await cluster.get(CONFIG_MAPS, ref))?.data : undefined;
  const data = entries.map(({ key, content }) => [key, content?.text ?? kept?.[key]]).filter(([, text]) => text);
  // Compare-and-swap, so that the first replica's choice of large bundles stands. No ConfigMap has the version 1, and
  // the API server ignores the version when the apply creates the object.
  const resourceVersion = dependsOnPresent ? (present?.resourceVersion ?? '1') : undefined;
  await cluster.apply(CONFIG_MAPS, { metadata: { ...ref, labels, resourceVersion }, data: Object.fromEntries(data) });
}
