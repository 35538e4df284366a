/** Lists the pods that are not known to trust a class's newest root. */

import { BEHIND_CAUSES, breakageOf } from '../issuer/index.ts';
import type { ClassCaStatus } from '../kube/resources.ts';
import { unlistedBehind } from './cluster/classes.ts';
import { section } from './text.ts';

export function behindSection(title: string, ca: ClassCaStatus | undefined): string[] {
  if (!ca?.behind) return [];
  const rows = ca.behind.map(({ namespace, name, credential, reason }) => [
    namespace,
    name,
    credential,
    BEHIND_CAUSES[reason],
  ]);
  const more = unlistedBehind(ca);
  return [
    ...section(title, rows, ['NAMESPACE', 'NAME', 'CREDENTIAL', 'WHY']),
    ...(more > 0 ? [`  and ${more} more: the condition podtls.io/Healthy of each says so`] : []),
    `  Each of these pods is at risk. ${breakageOf(ca)}. "podtls explain POD" has the fix.`,
  ];
}
