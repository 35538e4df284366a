/** The steps of issuing that differ between certificates, keytabs and existing key pairs. */
import type { Delivery, Grant } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import type { IssuanceRequest } from '../names/request.ts';
import type { CheckedCsr } from './check-csr.ts';

/** What policy has approved. A kind adds whatever else its `deliver` needs. */
export interface Approval {
  grant: Grant;
}

export interface CredentialKind<Names = unknown, Approved extends Approval = Approval> {
  /** Reads only `request`, so that a long poll knows what to wake for. Throws a Refusal. */
  resolveNames(request: IssuanceRequest): Names;
  /** Throws a Refusal for an option that the class does not support or allow. */
  checkOptions(request: IssuanceRequest): void;
  /** Throws a Refusal if these names make no credential. */
  approve(request: IssuanceRequest, names: Names): Approved;
  /** Has the source sign or fetch, and writes the audit log. */
  deliver(request: IssuanceRequest, approved: Approved, csrs: CheckedCsr[], signal: AbortSignal): Promise<Delivery>;
}

const OPTIONS = {
  hosts: 'hosts',
  kerberosServices: 'kerberos-services',
  lifetimeSeconds: 'lifetime',
  proxy: 'proxy',
  proxyClients: 'proxy-clients',
  usages: 'usages',
} as const;

export function refuseOptions({ wanted, policy }: IssuanceRequest, ...fields: (keyof typeof OPTIONS)[]): void {
  const field = fields.find((each) => wanted[each] !== undefined);
  if (!field) return;
  throw new Refusal(
    'OptionNotSupported',
    `the source of class ${policy.name} has no use for the option ${OPTIONS[field]}: remove that annotation, or ask another class`,
  );
}
