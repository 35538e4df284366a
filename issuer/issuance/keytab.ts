/** Kerberos keytabs. */
import type { Grant } from '../../shared/contract/protocol.ts';
import { Refusal } from '../../shared/contract/refusal.ts';
import { allowedServices, principalNames, principalsFor } from '../names/principals.ts';
import { digest } from '../runtime/digest.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { KeytabSource } from '../sources/source.ts';
import { audit } from './audit.ts';
import type { CredentialKind } from './kind.ts';
import { refuseOptions } from './kind.ts';

type Approved = { grant: Extract<Grant, { kind: 'keytab' }> };

export function keytab(source: KeytabSource, { auditLog }: Runtime): CredentialKind<string[], Approved> {
  return {
    resolveNames: principalNames,
    checkOptions(request) {
      refuseOptions(request, 'hosts', 'lifetimeSeconds', 'usages', 'proxy');
      if (request.wanted.evict) {
        throw new Refusal(
          'OptionNotSupported',
          'a keytab never expires, so reload: evict would never act: remove that annotation',
        );
      }
      allowedServices(request);
    },
    approve(request, names) {
      const { name, krb5Conf } = source.realm();
      const principals = principalsFor(request, names, name);
      const revision = digest(`${principals} ${krb5Conf}${source.revision?.(principals) ?? ''}`);
      return { grant: { kind: 'keytab', principals, revision } };
    },
    async deliver(request, { grant: { principals, revision } }, _csrs, signal) {
      const { krb5Conf } = source.realm();
      const claim = { namespace: request.pod.namespace, urgent: request.renewal, signal };
      const bytes = await source.fetch(principals, claim);
      audit(auditLog, request, { principals }, 'keytab issued');
      return { kind: 'keytab', revision, keytab: bytes.toString('base64'), krb5Conf };
    },
  };
}
