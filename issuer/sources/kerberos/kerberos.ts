import { existsSync } from 'node:fs';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { messageOf } from '../../../shared/values/errors.ts';
import { ConcurrencyLimiter } from '../../budgets/concurrency-limiter.ts';
import type { KeytabSource, SourceKind } from '../source.ts';
import { type SourceContext, unusable } from '../source.ts';
import { exportKeytab, KADMIN } from './kadmin.ts';
import { kerberosSpec, krb5Conf, type Realm } from './realm.ts';

const KEYTAB_KEY = 'keytab';

export const kerberos: SourceKind<Realm> = {
  settings: kerberosSpec,
  description: { names: 'lasting', servesTls: false, managed: false },
  open,
};

function open(spec: () => Realm, { own, settings }: SourceContext): KeytabSource {
  const adminKeytab = (): Buffer =>
    Buffer.from(own.secret(spec().adminKeytabSecret)?.data?.[KEYTAB_KEY] ?? '', 'base64');
  /** Principals that are known to exist, which saves a run of kadmin for each. */
  const existing = new Set<string>();
  const limiter = new ConcurrencyLimiter({ what: 'requests to the KDC', total: 8, perNamespace: 4, waiting: 1000 });

  async function fetch(principals: string[], signal: AbortSignal): Promise<Buffer> {
    const realm = spec();
    try {
      const toCreate = principals.filter((principal) => !existing.has(principal));
      const keytab = await exportKeytab({ realm, adminKeytab: adminKeytab(), principals, toCreate }, signal);
      for (const principal of toCreate) existing.add(principal);
      return keytab;
    } catch (error) {
      signal.throwIfAborted();
      existing.clear();
      throw new Refusal(
        'KerberosFailed',
        `kadmin failed: ${messageOf(error)}. Check the KDC ${realm.kdc} and the admin server ${realm.adminServer}, and that kadm5.acl gives ${realm.adminPrincipal} the rights "ae"`,
      );
    }
  }

  return {
    delivers: 'keytab',
    async reconcile() {
      if (!existsSync(KADMIN)) {
        return unusable(
          'SourceDisabled',
          "the issuer's image has no kadmin: point the Helm value issuer.image at the Kerberos variant",
        );
      }
      // Every keytab starts with the byte 5.
      if (adminKeytab()[0] !== 5) {
        return unusable(
          'SourceUnavailable',
          `the Secret ${settings.namespace}/${spec().adminKeytabSecret} must hold the admin's keytab under the key ${KEYTAB_KEY}`,
        );
      }
      return { usable: true, roots: [] };
    },
    realm: () => ({ name: spec().realm, krb5Conf: krb5Conf(spec()) }),
    fetch: (principals, claim) => limiter.run(claim, () => fetch(principals, claim.signal)),
  };
}
