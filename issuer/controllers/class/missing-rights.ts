import type { Policy } from '../../policy/policy.ts';
import type { IssuerSettings } from '../../runtime/settings.ts';
import type { Warning } from '../../sources/source.ts';

/** What the class allows, but the chart has not let the issuer do. The class still serves the pods that ask for other names. */
export function missingRights({ allow }: Policy, settings: IssuerSettings): Warning[] {
  if (settings.hosts || !allow.names.includes('hosts')) return [];
  return [
    {
      type: 'RightsGranted',
      reason: 'HostsDisabled',
      message:
        'spec.allow.names has "hosts", but the issuer may not read lists of hosts: set the Helm value hosts.enabled to true',
    },
  ];
}
