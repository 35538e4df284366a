/** Where and since when podtls is installed. */

import type { V1MutatingWebhookConfiguration } from '@kubernetes/client-node';
import { CONFIG_MAPS, type RootStatus, type TokenVerification, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import { fromBase64 } from '../../kube/secrets.ts';
import { TOKENS_CONFIG_MAP } from '../../shared/contract/names.ts';
import { timestamp } from '../../shared/process/clock.ts';
import { parseCertificates, rootId, validityOf } from '../../shared/x509/certificate.ts';
import { DEFAULT_INJECTION } from '../../webhook/default-settings.ts';
import { type Client, ifKnown, type Known, type Reader } from './client.ts';

export interface Installation {
  /** Undefined if podtls is not installed. */
  webhook: Known<V1MutatingWebhookConfiguration | undefined>;
  namespace: string;
}

export const NOT_INSTALLED =
  'podtls is not installed in this cluster: check --context, or install the chart that "podtls chart" names';

export async function findInstallation(client: Reader, givenNamespace?: string): Promise<Installation> {
  const webhook = await client.optional(
    `get ${WEBHOOK_CONFIGURATIONS.plural}`,
    client.get(WEBHOOK_CONFIGURATIONS, { name: 'podtls' }),
  );
  const registered = ifKnown(webhook)?.webhooks?.[0]?.clientConfig.service?.namespace;
  return { webhook, namespace: givenNamespace ?? registered ?? DEFAULT_INJECTION.namespace };
}

/** The roots of podtls's own TLS, from the caBundle, since their Secret also holds their keys. */
export function servingRoots({ webhook }: Installation): Pick<RootStatus, 'id' | 'notAfter'>[] {
  return parseCertificates(fromBase64(ifKnown(webhook)?.webhooks?.[0]?.clientConfig.caBundle)).map((root) => ({
    id: rootId(root),
    notAfter: timestamp(validityOf(root).notAfter),
  }));
}

export async function tokenVerification(
  client: Client,
  { namespace }: Installation,
): Promise<TokenVerification | undefined> {
  const reading = client.get(CONFIG_MAPS, { namespace, name: TOKENS_CONFIG_MAP });
  return ifKnown(await client.optional(`get configmaps in ${namespace}`, reading))?.data as
    | TokenVerification
    | undefined;
}
