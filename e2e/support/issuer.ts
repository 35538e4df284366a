import { ISSUER_CA_KEY, ISSUER_PORT, ISSUER_SERVICE } from '../../shared/contract/names.ts';
import type { Namespace } from './namespace.ts';
import { hostPort, type Reply, type RequestOptions } from './network.ts';
import { PODTLS_NAMESPACE } from './report.ts';

export interface IssuerCall extends RequestOptions {
  token?: string;
  /** One replica's IP, in place of the Service. */
  address?: string;
}

const ISSUER_NAME = `${ISSUER_SERVICE}.${PODTLS_NAMESPACE}.svc`;

/** Calls a route of the issuer as a hand-written sidecar would, trusting what `namespace` was told to trust. */
export async function callIssuer(namespace: Namespace, route: string, call: IssuerCall = {}): Promise<Reply> {
  const { token, address = ISSUER_NAME, ...options } = call;
  return namespace.cluster.network.request(`https://${hostPort(address, ISSUER_PORT)}${route}`, {
    servername: ISSUER_NAME,
    ...options,
    ca: options.ca ?? (await namespace.trust(ISSUER_CA_KEY)),
    headers: { ...(token !== undefined && { authorization: `Bearer ${token}` }), ...options.headers },
  });
}
