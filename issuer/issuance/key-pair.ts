/** Keys and certificates that someone else has issued. */
import type { Grant } from '../../shared/contract/protocol.ts';
import { fieldsOf, validityOf } from '../../shared/x509/certificate.ts';
import { readNames } from '../../shared/x509/profile.ts';
import type { SecretSelector } from '../names/secret-labels.ts';
import { secretSelector } from '../names/secret-labels.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { KeyPairSource, StoredKeyPair } from '../sources/source.ts';
import { audit } from './audit.ts';
import type { CredentialKind } from './kind.ts';
import { refuseOptions } from './kind.ts';

type Approved = { grant: Grant; pair: StoredKeyPair };

export function keyPair(source: KeyPairSource, { auditLog }: Runtime): CredentialKind<SecretSelector, Approved> {
  return {
    resolveNames: (request) => secretSelector(request, source.locate(request.pod.namespace).isShared),
    checkOptions: (request) =>
      refuseOptions(request, 'hosts', 'kerberosServices', 'lifetimeSeconds', 'usages', 'proxyClients'),
    approve(request, selector) {
      const pair = source.fetch(request, selector);
      return { grant: { kind: 'keyPair', revision: pair.delivery.revision }, pair };
    },
    async deliver(request, { pair: { origin, leaf, delivery } }) {
      const fields = {
        secret: origin,
        serial: leaf.serialNumber,
        names: readNames(fieldsOf(leaf).extensions),
        notAfter: new Date(validityOf(leaf).notAfter),
      };
      audit(auditLog, request, fields, 'certificate delivered');
      return delivery;
    },
  };
}
