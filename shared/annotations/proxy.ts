/** Readers for the proxy's annotations. */

import type { ProxyClient, ProxyRoute } from '../contract/proxy.ts';
import { isDnsLabel, isObjectName } from '../values/dns.ts';
import { InvalidValue, quote } from '../values/errors.ts';
import { listOf, port } from './values.ts';

const MAX_ROUTES = 16;
const MOST_CONNECTIONS = 100_000;

export function proxyRoutes(text: string): ProxyRoute[] {
  const routes = listOf(
    (item) => item.replace(/\s*:\s*/, ':'),
    MAX_ROUTES,
  )(text).map((item) => {
    const [, tlsPort, appPort] = /^(\d+):(\d+)$/.exec(item) ?? [];
    if (!tlsPort || !appPort) throw new InvalidValue(`${quote(item)} is not TLS-PORT:APP-PORT, such as 8443:8080`);
    return { tlsPort: port(tlsPort), appPort: port(appPort) };
  });
  const twice = routes.find(({ tlsPort }, at) => routes.findIndex((other) => other.tlsPort === tlsPort) !== at);
  if (twice) throw new InvalidValue(`the TLS port ${twice.tlsPort} is listed twice`);
  return routes;
}

export function proxyClients(text: string): ProxyClient[] {
  return listOf((item) => item.toLowerCase().replace(/\s*\/\s*/, '/'))(text).map((item) => {
    const [namespace = '', account = '', ...rest] = item.split('/');
    if (rest.length === 0 && isDnsLabel(namespace)) {
      if (account === '*') return { namespace };
      if (isObjectName(account)) return { namespace, serviceAccount: account };
    }
    throw new InvalidValue(
      `${quote(item)} is not NAMESPACE/SERVICEACCOUNT or NAMESPACE/*, such as monitoring/prometheus`,
    );
  });
}

export function proxyMaxConnections(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= MOST_CONNECTIONS) return Number(text);
  throw new InvalidValue(`expected a number of connections from 1 to ${MOST_CONNECTIONS}`);
}
